import { quoteName, VrampoolError, warn } from '../base/errors';
import type { Pool } from '../pool/pool';
import { Keeper } from './keeper';
import type { Definition } from './options';

/** By then a program has defined the models that it starts with. */
const START_UP_MS = 10_000;
/** By pool, the names in `modelLimits` that no model of this thread has had. */
const unmatched = new WeakMap<Pool, Set<string>>();

/** Defines a model in the pool. */
export function keep<Value>(pool: Pool, definition: Definition<Value>): Keeper<Value> {
  const keeper = new Keeper(pool, definition);
  let names = unmatched.get(pool);
  if (!names) {
    names = new Set(Object.keys(pool.config.modelLimits));
    unmatched.set(pool, names);
    if (names.size > 0) setTimeout(warnOfUnusedLimits, START_UP_MS, pool, names).unref();
  }
  names.delete(definition.name);
  names.delete(definition.copyOf ?? definition.name);
  return keeper;
}

/** Only the refusal itself can tell, since another thread may have closed that model since. */
export function isNameTaken(error: unknown): boolean {
  return error instanceof VrampoolError && error.message.includes('already has a model named');
}

function warnOfUnusedLimits(pool: Pool, names: Set<string>): void {
  if (pool.closed) return;
  const { models } = pool.stats();
  for (const name of names) {
    if (Object.hasOwn(models, name)) continue;
    warn(
      `modelLimits (VRAMPOOL_MODEL_LIMITS) names ${quoteName(name)}, but no model has that name yet.`,
    );
  }
}
