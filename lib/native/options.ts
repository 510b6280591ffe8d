import { makeError, quote } from '../base/errors';
import { formatSize, type Size } from '../base/size';

export type Backend = 'cuda' | 'host' | 'simulated';
export type Layout = 'pages' | 'segments';

/** An option that is left out comes from its `VRAMPOOL_*` variable, or else from its default. */
export interface PoolOptions {
  /** `auto`, the default, is `cuda`, or `host` with a warning when there is no GPU. */
  backend?: Backend | 'auto';
  /** The GPU's ordinal. Default 0. */
  device?: number;
  /** Memory to take at once and keep: a size, or a share of the device such as `'80%'`. */
  reserve?: Size;
  /** The most that the pool may hold: a size or a share. Default: the device's memory. */
  limit?: Size;
  /** Pools with the same name or path, in any process, share one limit on each device. Default off. */
  group?: string | null;
  /** Freed blocks of at least this size are kept whole until memory runs short. Default off. */
  maxSplitSize?: Size | null;
  /** Buckets per slab, for requests up to 4 KiB. Default 512; 1 turns slabs off. */
  bucketsPerAlloc?: number;
  /** `auto`, the default, is `pages` where virtual memory works. */
  layout?: Layout | 'auto';
  /** A power of two from 2 MiB to 1 GiB. By default pages shrink as the limit nears. */
  pageSize?: Size;
  /** Gives back memory above the reserve that was idle for this long. Default off. */
  idleReleaseMs?: number | null;
  /** A file to record every allocation in. Default off. */
  trace?: string | null;
  /** Poisons freed memory, checks guard bytes, and reports leaks with their stacks. */
  debug?: boolean;
  /** False forbids waits for the whole GPU, which spoil graph captures. Default true. */
  deviceWaits?: boolean;
  /** How many requests may wait at once. Default 1024. */
  queueLimit?: number;
  /** Limits by name, such as `{ batch: '2GiB' }` or `'batch=2GiB,chat=25%'`. */
  tagLimits?: Readonly<Record<string, Size>> | string;
  /** In this and the next two, `*` in a name stands for any text. */
  modelLimits?: Readonly<Record<string, Size>> | string;
  /** Such as `{ '*MiniLM*': 1 }` or `'*MiniLM*=1'`. */
  modelPriorities?: Readonly<Record<string, number>> | string;
  /** The models that are never evicted, such as `['*MiniLM*', 'chat']` or `'*MiniLM*,chat'`. */
  pinnedModels?: readonly string[] | string;
  /** Bounds each wait of a runtime's call that has no timeout. Default: 2 minutes. */
  waitTimeoutMs?: number | null;
  /** A runtime that cannot be served is an error, and not a warning. */
  strict?: boolean;
  /** Writes a line to standard error for each runtime served, load, move, long wait and refusal. */
  log?: boolean;
  /** The `idleMs` of models that have none of their own. Default off. */
  modelIdleMs?: number | null;
  /** The most RAM for sleeping models. Default: half of it with a discrete GPU, else none. */
  sleepLimit?: Size;
  /** The folder for the rest of them. Default `/var/tmp`. */
  sleepDir?: string;
}

/** The settings that a pool runs with. Sizes are in bytes, and null is off. */
export interface PoolConfig {
  readonly backend: Backend;
  readonly device: number;
  /** As the pool opened. `stats().reserveBytes` is the present one. */
  readonly reserve: number;
  /** It follows `setLimit`. */
  readonly limit: number;
  readonly group: string | null;
  readonly maxSplitSize: number | null;
  readonly bucketsPerAlloc: number;
  readonly layout: Layout;
  /** The smallest page. Automatic pages may be larger. */
  readonly pageSize: number;
  readonly idleReleaseMs: number | null;
  readonly trace: string | null;
  readonly debug: boolean;
  readonly deviceWaits: boolean;
  /** These two are as the pool opened. */
  readonly queueLimit: number;
  readonly tagLimits: Readonly<Record<string, number>>;
  readonly modelLimits: Readonly<Record<string, number>>;
  readonly modelPriorities: Readonly<Record<string, number>>;
  readonly pinnedModels: readonly string[];
  readonly waitTimeoutMs: number | null;
  readonly strict: boolean;
  readonly log: boolean;
  readonly modelIdleMs: number | null;
  readonly sleepLimit: number;
  readonly sleepDir: string;
}

const NULL_IS_OFF = new Set([
  'group',
  'maxSplitSize',
  'idleReleaseMs',
  'trace',
  'modelIdleMs',
  'waitTimeoutMs',
]);
const BY_NAME = new Set(['tagLimits', 'modelLimits', 'modelPriorities']);

type Pairs = [name: string, text: string][];

/** What the addon's `settingsInputOf` reads. */
export interface SettingsInput {
  options: Pairs;
  environment: Pairs;
  flags: boolean;
  clustered?: boolean;
}

/** Only a process with a channel to its parent can be a cluster's worker, so others load nothing. */
function isClustered(): boolean {
  if (process.env.pm_id !== undefined) return true;
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- as above
  return process.send !== undefined && (require('node:cluster') as { isWorker: boolean }).isWorker;
}

/**
 * Gathers options and this thread's variables for the native parser, which judges them.
 * With `flags`, the options are command-line text, and messages name them as flags.
 */
export function settingsInput(options: unknown = {}, flags = false): SettingsInput {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw makeError('CONFIG', `The options must be an object, but got ${quote(options)}.`);
  }
  return {
    options: Object.entries(options)
      .filter(([name, value]) => value !== undefined && (value !== null || NULL_IS_OFF.has(name)))
      .map(([name, value]) => [name, optionText(name, value)]),
    environment: Object.entries(process.env)
      .filter(([name]) => name.toUpperCase().startsWith('VRAMPOOL_'))
      .map(([name, text]) => [name, text ?? '']),
    flags,
    clustered: !flags && isClustered(),
  };
}

function optionText(name: string, value: unknown): string {
  if (value === null) return 'off';
  if (typeof value === 'string') return value;
  // Any text names a file, so the parser could not tell that `true` is a mistake.
  if (name === 'trace' || name === 'sleepDir') {
    throw makeError('CONFIG', `The ${name} option must be a file name, but got ${quote(value)}.`);
  }
  if (name === 'group') {
    throw makeError(
      'CONFIG',
      `The group option must be a name or a path, but got ${quote(value)}.`,
    );
  }
  if (BY_NAME.has(name) && Object.prototype.toString.call(value) === '[object Object]') {
    const entries = Object.entries(value as object);
    return listText(
      name,
      entries.map(([key, own]) => `${key}=${optionText(`${name}.${key}`, own)}`),
    );
  }
  if (name === 'pinnedModels' && Array.isArray(value)) {
    if (value.every((one) => typeof one === 'string')) return listText(name, value);
  }
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') {
    return String(value);
  }
  throw makeError('CONFIG', `The ${name} option cannot be ${quote(value)}.`);
}

function listText(name: string, entries: string[]): string {
  if (entries.every((entry) => !/[,;]/.test(entry))) return entries.join(',');
  throw makeError('CONFIG', `A name in the ${name} option cannot have a comma or a semicolon.`);
}

/** For people. Automatic pages are of mixed sizes, and `pageSize` is only the smallest. */
export function describeLayout({ layout, pageSize }: PoolConfig): string {
  return layout === 'pages' ? `pages from ${formatSize(pageSize)}` : layout;
}
