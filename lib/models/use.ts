import { Flag } from '../pool/admission/binding';
import type { Keeper } from './keeper';
import type { UseSettings } from './options';

/** Runs `fn` in a lease of the model, and again with a larger budget if the settings allow. */
export function use<Value, T>(
  keeper: Keeper<Value>,
  fn: (value: Value) => T,
  settings: UseSettings,
): Promise<Awaited<T>> {
  if (!settings.retry) return leased(keeper, fn, settings);
  const { admission } = keeper.pool;
  const call = (): T => fn(keeper.value);
  // Another lease of a model that the caller holds would get no budget of its own.
  if (keeper.heldByCaller()) {
    const repeated = () => admission.repeatWithMore(call, admission.inPlace(settings));
    return leased(keeper, repeated, settings);
  }
  const flags = settings.flags | Flag.Alone;
  return admission.repeatWithMore(call, (attempt, size) =>
    leased(keeper, attempt, size === undefined ? settings : { ...settings, size, flags }),
  );
}

async function leased<Value, T>(
  keeper: Keeper<Value>,
  fn: (value: Value) => T,
  settings: UseSettings,
): Promise<Awaited<T>> {
  const teaches = settings.teaches && !keeper.heldByCaller();
  const budget = keeper.budgetOf(await keeper.lease(settings), settings);
  let succeeded = false;
  try {
    const result = await keeper.pool.admission.budgets.enter(budget, fn, keeper.value);
    succeeded = true;
    return result;
  } finally {
    keeper.release(budget, teaches && succeeded);
  }
}
