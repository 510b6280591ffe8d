import { Flag } from '../pool/admission/binding';
import type { ModelHandle } from './handle';
import type { UseSettings } from './options';

/** Runs `fn` in a lease of the model, and again with a larger budget if the settings allow. */
export function use<Value, T>(
  handle: ModelHandle<Value>,
  fn: (value: Value) => T,
  settings: UseSettings,
): Promise<Awaited<T>> {
  if (!settings.retry) return leased(handle, fn, settings);
  const { admission } = handle.pool;
  const call = (): T => fn(handle.value);
  // Another lease of a model that the caller holds would get no budget of its own.
  if (handle.heldByCaller()) {
    return leased(handle, () => admission.repeatInPlace(call, settings), settings);
  }
  const flags = settings.flags | Flag.Alone;
  return admission.repeatWithMore(call, (attempt, size) =>
    leased(handle, attempt, size === undefined ? settings : { ...settings, size, flags }),
  );
}

async function leased<Value, T>(
  handle: ModelHandle<Value>,
  fn: (value: Value) => T,
  settings: UseSettings,
): Promise<Awaited<T>> {
  const teaches = settings.teaches && !handle.heldByCaller();
  const budget = handle.budgetOf(await handle.lease(settings), settings);
  let succeeded = false;
  try {
    const result = await handle.pool.admission.budgets.enter(budget, fn, handle.value);
    succeeded = true;
    return result;
  } finally {
    handle.release(budget, teaches && succeeded);
  }
}
