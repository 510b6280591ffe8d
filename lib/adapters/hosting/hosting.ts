// Makes what a runtime loads a model, and each of its calls a lease.
import { basename, dirname, resolve } from 'node:path';
import { attempt, isOutOfMemory, quoteName } from '../../base/errors';
import { ModelHandle } from '../../models/handle';
import { definitionOf, PRESENCE, type UseSettings } from '../../models/options';
import { use } from '../../models/use';
import { Flag } from '../../pool/admission/binding';
import type { Patience } from '../../pool/admission/patience';
import type { Pool } from '../../pool/pool';
import { advised } from './advice';
import { warnOnce } from './bypass';

interface Pending<T> {
  create?: () => Promise<T>;
  result?: T;
  onRefusal?: () => void;
}

/** In UTF-16 units, of up to 3 bytes each, so that a name has at most 256 bytes with its number. */
const MAX_NAME_LENGTH = 80;

/** The models that we defined, with their names. Each ends with the object that it was made for. */
const ours = new WeakMap<ModelHandle, string>();
/** Spares a refusal for each earlier copy. Other threads' names still show only by that. */
const namesInUse = new WeakMap<Pool, Set<string>>();
const collected = new FinalizationRegistry<ModelHandle>((handle) => void leave(handle));

export function nameOfFile(file: string): string {
  const path = resolve(file);
  // transformers.js has every model's files in a folder of this name.
  const folder = basename(dirname(path)) === 'onnx' ? dirname(dirname(path)) : dirname(path);
  const name = `${basename(folder)}/${basename(path)}`.replace(/^\//, '');
  // The cut may leave the second half of a character.
  return name.slice(-MAX_NAME_LENGTH).replace(/^\p{Surrogate}/u, '');
}

/** The model in whose load or resident lease the running code is. */
export function loadingModel(pool: Pool): ModelHandle | undefined {
  const budget = pool.admission.budgets.current();
  return budget?.residents && budget.model instanceof ModelHandle ? budget.model : undefined;
}

function define(
  pool: Pool,
  name: string,
  pinned: boolean,
  load: () => unknown,
): ModelHandle | Error {
  const names = namesInUse.get(pool) ?? new Set();
  namesInUse.set(pool, names);
  for (let number = 1; ; number++) {
    const unique = number === 1 ? name : `${name} #${number}`;
    if (names.has(unique)) continue;
    const definition = definitionOf(
      unique,
      { load, loadTimeoutMs: Infinity, pinned },
      pool.config,
      number === 1 ? undefined : name,
    );
    const handle = attempt(() => new ModelHandle<unknown>(pool, definition));
    if (handle instanceof ModelHandle) {
      ours.set(handle, unique);
      names.add(unique);
      return handle;
    }
    // Only the refusal itself can tell, since another thread may have closed that model since.
    if (!handle.message.includes('already has a model named')) return handle;
  }
}

/**
 * Calls `create` as the load of a new model, or as a part of the load that the caller is in. It is
 * called again if it runs out of memory and other models can make room. A `pinned` one is never a
 * part of the caller's, which may sleep.
 */
export async function host<T>(
  pool: Pool,
  name: string,
  pinned: boolean,
  create: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  if (loadingModel(pool)) {
    if (!pinned) return repeatInPlace(pool, create, signal);
    return pool.admission.budgets.outside(() => host(pool, name, pinned, create, signal));
  }
  // The model keeps neither the result nor what that was made from.
  const pending: Pending<T> = { create };
  const handle = define(pool, name, pinned, loaderOf(pending));
  if (handle instanceof Error) {
    warnOnce(`${quoteName(name)} counts against the limit, but takes no turns. ${handle.message}`);
    return create();
  }
  const patience = patienceIn(pool, signal);
  try {
    await awaitLoad(handle, pending, patience);
    return pending.result as T;
  } catch (error) {
    await leave(handle);
    throw advised(error, patience.byDefault);
  } finally {
    pending.create = pending.result = pending.onRefusal = undefined;
  }
}

function loaderOf<T>(pending: Pending<T>): () => Promise<void> {
  return async () => {
    try {
      pending.result = await pending.create?.();
    } catch (error) {
      if (isOutOfMemory(error)) pending.onRefusal?.();
      throw error;
    }
  };
}

/** Patience bounds the wait for room, and not the load: one that has begun may end. */
async function awaitLoad(
  handle: ModelHandle,
  pending: Pending<unknown>,
  patience: Patience,
): Promise<void> {
  try {
    await use(handle, () => undefined, { ...PRESENCE, ...patience });
  } catch (error) {
    if (handle.state !== 'loading') throw error;
    const refused = new AbortController();
    pending.onRefusal = () => refused.abort(error);
    await use(handle, () => undefined, { ...PRESENCE, signal: refused.signal });
  }
}

/** A call waits for as long as the `admit` around it does, or else for `waitTimeoutMs`. */
function patienceIn(pool: Pool, signal: AbortSignal | undefined): Patience {
  const { timeout = Infinity } = pool.admission.budgets.current() ?? {};
  if (timeout < Infinity) return { timeout, signal };
  return { timeout: pool.config.waitTimeoutMs ?? Infinity, signal, byDefault: true };
}

/** Runs a call in the caller's budget, and again in a larger one if it is refused. */
export function repeatInPlace<T>(
  pool: Pool,
  call: () => T,
  signal?: AbortSignal,
): Promise<Awaited<T>> {
  return pool.admission.repeatInPlace(call, patienceIn(pool, signal));
}

/** For a runtime's object that has been loaded in `handle`. */
export function settle(handle: ModelHandle, tenant: object): void {
  if (ours.has(handle)) collected.register(tenant, handle);
}

/** For one that has been disposed of. */
export async function leave(handle: ModelHandle): Promise<void> {
  const name = ours.get(handle);
  if (name === undefined) return;
  await handle.pool.admission.budgets.outside(() => handle.close());
  namesInUse.get(handle.pool)?.delete(name);
}

/** Runs a runtime's call in a lease. A hidden one belongs to no request, so it has no timeout. */
export function lease<T>(
  handle: ModelHandle,
  call: () => T,
  settings: UseSettings,
): Promise<Awaited<T>> {
  const { pool } = handle;
  const { budgets } = pool.admission;
  const current = budgets.current();
  const resident = (settings.flags & Flag.Resident) !== 0;
  const held = current?.model === handle && (current.residents !== undefined || !resident);
  // A load cannot lease its own model. An asynchronous call needs a lease that outlasts the caller's.
  if (held && (!resident || handle.state !== 'awake')) {
    handle.requireNotUnloading();
    return settings.retry ? repeatInPlace(pool, call, settings.signal) : Promise.resolve(call());
  }
  if (settings.flags & Flag.Hidden) return budgets.outside(() => use(handle, call, settings));
  const patience = patienceIn(pool, settings.signal);
  return use(handle, call, { ...settings, ...patience }).catch((error: unknown) => {
    throw ours.has(handle) ? advised(error, patience.byDefault) : error;
  });
}
