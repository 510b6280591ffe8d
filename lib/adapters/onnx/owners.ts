// Whose memory a session's weights are.
import type { Pool } from '../../pool/pool';
import { loadingModel } from '../hosting/hosting';
import { native } from './binding';

/** The pools that this thread has attached, each with the runtime's tag in it. */
export const pools = new Map<Pool, string>();

/** Makes a call, which allocates for an owner. */
export type AsOwner = (call: () => unknown) => unknown;

function ownerIn(pool: Pool, runtimeTag: string): AsOwner {
  const { budgets } = pool.admission;
  const work = budgets.current();
  const handle = loadingModel(pool);
  // A load can be repeated, so what it took does not keep a model from being unloaded.
  const model = handle?.state === 'loading' ? handle.id : 0;
  return (call) => {
    let within = handle ? budgets.current() : work;
    while (within?.id === 0) within = within.outer;
    return native().allocateAs(pool.id, within?.id ?? 0, model, work?.tag ?? runtimeTag, call);
  };
}

/**
 * The model, work and tag that the running code allocates for. A session is rebuilt during some
 * request, which must not inherit its weights. A model's must be rebuilt in a resident lease.
 */
export function currentOwner(): AsOwner {
  const owners = Array.from(pools, ([pool, tag]) => ownerIn(pool, tag));
  return (call) => owners.reduce<() => unknown>((inner, owner) => () => owner(inner), call)();
}
