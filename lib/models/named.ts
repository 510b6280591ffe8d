// The settings that go by a model's name, in which `*` stands for any text.
import { quoteName, warn } from '../base/errors';
import type { PoolConfig } from '../native/options';
import type { Pool } from '../pool/pool';
import { native } from './binding';

/** By then a program has defined the models that it starts with. */
const START_UP_MS = 10_000;

const VARIABLES = {
  modelLimits: 'VRAMPOOL_MODEL_LIMITS',
  modelPriorities: 'VRAMPOOL_MODEL_PRIORITIES',
  pinnedModels: 'VRAMPOOL_PINNED_MODELS',
};

interface Entry {
  setting: keyof typeof VARIABLES;
  pattern: string;
}

/** By pool, the entries that no model of this thread has matched. */
const unmatched = new WeakMap<Pool, Entry[]>();

/** A numbered copy goes by two names: its own, and that of its original. */
function matchesAny(pattern: string, names: readonly string[]): boolean {
  return names.some((name) => native().matches(pattern, name));
}

/** Where several entries match, the lowest limit and the highest priority hold. */
export function settingsFor(
  names: readonly string[],
  config: PoolConfig,
): { limit: number | undefined; priority: number | undefined; pinned: boolean } {
  const pick = (table: Record<string, number>, best: typeof Math.min): number | undefined => {
    const entries = Object.entries(table).filter(([pattern]) => matchesAny(pattern, names));
    return entries.length > 0 ? best(...entries.map(([, value]) => value)) : undefined;
  };
  return {
    limit: pick(config.modelLimits, Math.min),
    priority: pick(config.modelPriorities, Math.max),
    pinned: config.pinnedModels.some((pattern) => matchesAny(pattern, names)),
  };
}

/** To be called for each model that is defined, so that an entry which matches none gets a warning. */
export function noteNames(pool: Pool, names: readonly string[]): void {
  let entries = unmatched.get(pool);
  if (!entries) {
    entries = entriesOf(pool.config);
    if (entries.length > 0) setTimeout(warnOfUnmatched, START_UP_MS, pool).unref();
  }
  unmatched.set(
    pool,
    entries.filter(({ pattern }) => !matchesAny(pattern, names)),
  );
}

function entriesOf({ modelLimits, modelPriorities, pinnedModels }: PoolConfig): Entry[] {
  const of = (setting: Entry['setting'], patterns: readonly string[]): Entry[] =>
    patterns.map((pattern) => ({ setting, pattern }));
  return [
    ...of('modelLimits', Object.keys(modelLimits)),
    ...of('modelPriorities', Object.keys(modelPriorities)),
    ...of('pinnedModels', pinnedModels),
  ];
}

function warnOfUnmatched(pool: Pool): void {
  if (pool.closed) return;
  const ofAllThreads = Object.keys(pool.stats().models);
  for (const { setting, pattern } of unmatched.get(pool) ?? []) {
    if (matchesAny(pattern, ofAllThreads)) continue;
    const source = `${setting} (${VARIABLES[setting]})`;
    warn(`${source} names ${quoteName(pattern)}, but no model has that name yet.`);
  }
}
