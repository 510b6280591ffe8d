// Makes what a runtime loads a model, and each of its calls a lease.
import { basename, dirname, resolve } from 'node:path';
import { attempt, quoteName } from '../../base/errors';
import { isNameTaken, keep } from '../../models/keep';
import { Keeper } from '../../models/keeper';
import { definitionOf, useSettingsOf } from '../../models/options';
import { use } from '../../models/use';
import type { Pool } from '../../pool/pool';
import { pinnedNames, warnOnce } from './bypass';

export type Home = Keeper<unknown>;

/** So that a name has at most 256 bytes, with its number. */
const MAX_NAME_LENGTH = 80;
const LOAD = useSettingsOf({ size: 0 });

/** The models that we defined. Each ends with the runtime's object that it was made for. */
const ours = new WeakSet<Home>();
const collected = new FinalizationRegistry<Home>((home) => void leave(home));

export function nameOfFile(file: string): string {
  const path = resolve(file);
  // transformers.js has every model's files in a folder of this name.
  const folder = basename(dirname(path)) === 'onnx' ? dirname(dirname(path)) : dirname(path);
  return Array.from(`${basename(folder)}/${basename(path)}`.replace(/^\//, ''))
    .slice(-MAX_NAME_LENGTH)
    .join('');
}

/** The model in whose load or resident lease the running code is. */
export function loadingHome(pool: Pool): Home | undefined {
  const budget = pool.admission.budgets.current();
  return budget?.residents && budget.model instanceof Keeper ? budget.model : undefined;
}

function define(pool: Pool, name: string, load: () => Promise<void>): Home | Error {
  for (let number = 1; ; number++) {
    const unique = number === 1 ? name : `${name} #${number}`;
    const definition = definitionOf(
      unique,
      { load, loadTimeoutMs: Infinity, pinned: pinnedNames.has(name) },
      pool.config,
      number === 1 ? undefined : name,
    );
    const home = attempt(() => keep<unknown>(pool, definition));
    if (!isNameTaken(home)) return home;
  }
}

/**
 * Calls `create` as the load of a new model, or as a part of the load that the caller is in. It is
 * called again if it runs out of memory and other models can make room.
 */
export async function host<T>(pool: Pool, name: string, create: () => Promise<T>): Promise<T> {
  if (loadingHome(pool)) return pool.admission.repeatWithMore(create);
  // The model keeps neither the result nor what that was made from.
  const pending: { create?: () => Promise<T>; result?: T } = { create };
  const home = define(pool, name, loaderOf(pending));
  if (home instanceof Error) {
    warnOnce(`${quoteName(name)} counts against the limit, but takes no turns. ${home.message}`);
    return create();
  }
  ours.add(home);
  try {
    await use(home, () => undefined, LOAD);
    return pending.result as T;
  } catch (error) {
    await leave(home);
    throw error;
  } finally {
    pending.create = pending.result = undefined;
  }
}

function loaderOf<T>(pending: { create?: () => Promise<T>; result?: T }): () => Promise<void> {
  return async () => {
    pending.result = await pending.create?.();
  };
}

/** For a runtime's object that has been loaded in `home`. */
export function settle(home: Home, tenant: object): void {
  if (ours.has(home)) collected.register(tenant, home);
}

/** For one that has been disposed of. */
export async function leave(home: Home): Promise<void> {
  if (!ours.has(home)) return;
  await home.pool.admission.budgets.outside(() => home.close());
}

/** Runs a call that is safe to repeat in a lease. More such calls may follow at once. */
export function lease<T>(
  home: Home,
  call: () => T,
  options: { resident?: boolean; size?: number; retry?: boolean; signal?: AbortSignal },
): Promise<Awaited<T>> {
  const { admission } = home.pool;
  const current = admission.budgets.current();
  const held = current?.model === home && (current.residents !== undefined || !options.resident);
  // A load cannot lease its own model. An asynchronous call needs a lease that outlasts the caller's.
  if (held && (home.state !== 'awake' || !options.resident)) {
    home.requireNotUnloading();
    return options.retry ? admission.repeatWithMore(call) : Promise.resolve(call());
  }
  const run = async (): Promise<Awaited<T>> => {
    const result = await call();
    home.linger();
    return result;
  };
  return use(home, run, useSettingsOf({ ...options, timeout: current?.timeout }));
}
