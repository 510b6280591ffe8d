import { nameOf, optionsOf, requireFunction, wholeNumberOf } from '../base/arguments';
import { invalidArgument, makeError, quoteName, warn } from '../base/errors';
import { formatSize, parseSize, type Size } from '../base/size';
import type { PoolConfig } from '../native/options';
import { Flag } from '../pool/admission/binding';
import { priorityOf } from '../pool/admission/options';
import { MAX_TIMEOUT_MS, type Patience, patienceOf } from '../pool/admission/patience';
import { settingsFor } from './named';

export interface ModelOptions<Value> {
  /** Makes the model. What it allocates is the model's resident memory. */
  load: () => Value | PromiseLike<Value>;
  /** Ends what `load` made. The model may be asleep, so it must only free. */
  unload?: (value: Value) => unknown;
  /** Bounds its resident and running memory together. */
  limit?: Size;
  /** It leaves the device after this long without a use. */
  idleMs?: number;
  /** It is never evicted. */
  pinned?: boolean;
  /** An integer. A higher one leaves the device last, and its uses queue first. Default: 0. */
  priority?: number;
  /** How long `load` and `unload` may take. Default: 10 minutes. */
  loadTimeoutMs?: number;
}

export interface UseOptions {
  /** Milliseconds to wait for the model and its budget. Default: no limit. */
  timeout?: number;
  /** Ends the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** The budget. Default: the largest peak of the model's recent leases. */
  size?: Size;
  /** What the function allocates stays with the model, and sleeps with it. */
  resident?: boolean;
  /** The function may be run again if it runs out of memory and more can be had. */
  retry?: boolean;
  /** A higher one queues first, and ends other models' turns. Default: the model's. */
  priority?: number;
  /** Another use follows at once, as with the tokens of one answer, so the model keeps its turn. */
  streaming?: boolean;
}

export interface Definition<Value> {
  name: string;
  /** For a numbered copy, the name without the number. */
  copyOf: string | undefined;
  load: ModelOptions<Value>['load'];
  unload: ModelOptions<Value>['unload'];
  /** 0 is none, here and next. */
  limit: number;
  idleMs: number;
  pinned: boolean;
  priority: number;
  loadTimeoutMs: number;
}

export const MODEL_OPTIONS = [
  'load',
  'unload',
  'limit',
  'idleMs',
  'pinned',
  'priority',
  'loadTimeoutMs',
] as const;
const MAX_NAME_BYTES = 256;
const LOAD_TIMEOUT_MS = 600_000;

function flagOf(value: unknown, name: string): boolean {
  if (value === undefined || typeof value === 'boolean') return value === true;
  throw invalidArgument(name, 'true or false', value);
}

function durationOf(value: unknown, name: string, otherwise: number): number {
  if (value === Infinity) return 0;
  return value === undefined ? otherwise : wholeNumberOf(value, name, MAX_TIMEOUT_MS, 1);
}

function limitOf(
  name: string,
  given: unknown,
  configured: number | undefined,
  config: PoolConfig,
): number {
  if (given === undefined) return configured ?? 0;
  const limit = parseSize(given, 'limit');
  if (limit === 0) throw invalidArgument('limit', 'above 0', given);
  if (limit > config.limit) {
    warn(
      `The limit of the model ${quoteName(name)} is above the pool's, ${formatSize(config.limit)}.`,
    );
  }
  if (configured !== undefined && configured !== limit) {
    warn(
      `The model ${quoteName(name)} has two limits, of which the lower holds: its own, and modelLimits'.`,
    );
  }
  return Math.min(limit, configured ?? limit);
}

export function definitionOf<Value>(
  given: unknown,
  fields: Partial<Record<(typeof MODEL_OPTIONS)[number], unknown>>,
  config: PoolConfig,
  copyOf?: string,
): Definition<Value> {
  const name = nameOf(given, 'name');
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw invalidArgument('name', `at most ${MAX_NAME_BYTES} bytes long`, name);
  }
  requireFunction(fields.load, 'load');
  if (fields.unload !== undefined) requireFunction(fields.unload, 'unload');
  const named = settingsFor([name, copyOf ?? name], config);
  const priority = priorityOf(fields.priority) ?? 0;
  const pinned = flagOf(fields.pinned, 'pinned');
  const idleMs = durationOf(fields.idleMs, 'idleMs', pinned ? 0 : (config.modelIdleMs ?? 0));
  if (pinned && idleMs > 0) {
    throw makeError('INVALID_ARGUMENT', 'A pinned model stays on the device, so it has no idleMs.');
  }
  if (named.pinned && idleMs > 0 && fields.idleMs !== undefined) {
    warn(`pinnedModels keeps the model ${quoteName(name)} on the device, in spite of its idleMs.`);
  }
  return {
    name,
    copyOf,
    load: fields.load as Definition<Value>['load'],
    unload: fields.unload as Definition<Value>['unload'],
    limit: limitOf(name, fields.limit, named.limit, config),
    idleMs: named.pinned ? 0 : idleMs,
    pinned: pinned || named.pinned,
    priority: named.priority ?? priority,
    loadTimeoutMs: durationOf(fields.loadTimeoutMs, 'loadTimeoutMs', LOAD_TIMEOUT_MS),
  };
}

export interface UseSettings extends Patience {
  size: number | undefined;
  flags: number;
  priority: number | undefined;
  retry: boolean;
  /** Whether its peak tells what the model's later leases will need. */
  teaches: boolean;
}

const USE_OPTIONS = [
  'timeout',
  'signal',
  'size',
  'resident',
  'retry',
  'priority',
  'streaming',
] as const;

export function useSettingsOf(options: unknown): UseSettings {
  const fields = optionsOf(options, USE_OPTIONS);
  const { timeout, signal } = patienceOf(fields);
  return {
    timeout,
    signal,
    size: fields.size === undefined ? undefined : parseSize(fields.size),
    flags:
      (flagOf(fields.resident, 'resident') ? Flag.Resident : 0) |
      (flagOf(fields.streaming, 'streaming') ? Flag.Streaming : 0),
    priority: priorityOf(fields.priority),
    retry: flagOf(fields.retry, 'retry'),
    teaches: true,
  };
}

/** A lease that only has the model on the device. */
export const PRESENCE: UseSettings = { ...useSettingsOf({ size: 0 }), teaches: false };
