import { invalidArgument } from '../../base/errors';
import type { Stream } from '../stream';

export interface AdmitOptions {
  /** Milliseconds to wait, counted from the call. 0 never waits. Default: no limit. */
  timeout?: number;
  /** Ends the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** The tag whose limit the request counts against. */
  tag?: string;
  /** An integer. A higher one queues first, but waiting raises any request. Default: 0. */
  priority?: number;
}

export interface AcquireOptions extends AdmitOptions {
  stream?: Stream;
}

const MAX_PRIORITY = 1_000_000;

export function priorityOf(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  if (Number.isInteger(value) && Math.abs(value as number) <= MAX_PRIORITY) return value as number;
  throw invalidArgument('priority', `an integer from -${MAX_PRIORITY} to ${MAX_PRIORITY}`, value);
}
