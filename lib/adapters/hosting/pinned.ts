// Hosts the models of a release that has native calls which no lease covers.
import type { Pool } from '../../pool/pool';
import { pinnedNames } from './bypass';
import { host, loadingModel } from './hosting';

/** Like `host`, but the model is pinned. So it is never a part of the load that the caller is in. */
export function hostPinned<T>(
  pool: Pool,
  name: string,
  create: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  pinnedNames.add(name);
  const load = (): Promise<T> => host(pool, name, create, signal);
  return loadingModel(pool) ? pool.admission.budgets.outside(load) : load();
}
