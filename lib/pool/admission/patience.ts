import { invalidArgument } from '../../base/errors';
import { native } from './binding';

/** How long a request is willing to wait. */
export interface Patience {
  timeout: number;
  signal: AbortSignal | undefined;
  /** The timeout is `waitTimeoutMs` and not the caller's, so a hopeless wait still fails sooner. */
  byDefault?: boolean;
}

/** The longest delay that `setTimeout` takes: 24.8 days. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export const FOR_EVER: Patience = { timeout: Infinity, signal: undefined };

export function patienceOf(options: { timeout?: unknown; signal?: unknown }): Patience {
  const { timeout = Infinity, signal } = options;
  const inRange = typeof timeout === 'number' && timeout >= 0 && timeout <= MAX_TIMEOUT_MS;
  if (!inRange && timeout !== Infinity) {
    throw invalidArgument('timeout', 'from 0 to 2^31 - 1 milliseconds, or Infinity', timeout);
  }
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw invalidArgument('signal', 'an AbortSignal', signal);
  }
  return { timeout, signal };
}

/** Any number of requests may share a signal. They share one listener, or Node would warn of a leak. */
const watchers = new WeakMap<AbortSignal, Set<() => void>>();
/** Over all pools: while there is one, a free on another thread must find this thread running. */
let waitsInThread = 0;

function notifyWatchers(this: AbortSignal): void {
  // Newest first: taking out the head of the line would admit a request that is aborted too.
  for (const watcher of [...(watchers.get(this) ?? [])].reverse()) watcher();
}

/** Gives the function that ends the wait. A timeout of 0 is left to the caller. */
export function startWait(patience: Patience, expire: () => void, abort: () => void): () => void {
  const { timeout, signal } = patience;
  const timer = timeout > 0 && timeout < Infinity ? setTimeout(expire, timeout) : undefined;
  if (signal) watchers.set(signal, (watchers.get(signal) ?? new Set()).add(abort));
  signal?.addEventListener('abort', notifyWatchers);
  if (waitsInThread++ === 0) native().holdEventLoop(true);
  return () => {
    clearTimeout(timer);
    const all = signal && watchers.get(signal);
    if (all?.delete(abort) && all.size === 0) signal?.removeEventListener('abort', notifyWatchers);
    if (--waitsInThread === 0) native().holdEventLoop(false);
  };
}
