import '../../base/bundlers';
import { Pool } from '../../api/pool';
import { nameOf, optionsOf } from '../../base/arguments';
import { invalidArgument, makeError } from '../../base/errors';
import { preferFirstCopy } from '../../native/copies';
import { attach, attached } from './attach';
import type { Llama } from './types';

export interface AttachOptions {
  /** Default: the shared pool. A private pool can no longer be closed once it is attached. */
  pool?: Pool;
  /** The runtime's name in `stats().tags`. Default `'llama'`. */
  tag?: string;
}

/**
 * Serves the models that `llama` loads from now on from a pool, and gives `llama` back. Each becomes
 * a model that takes turns, or a part of the model in whose `load` it is loaded.
 */
export function attachLlama<Instance extends { loadModel: unknown }>(
  llama: Instance,
  options?: AttachOptions,
): Instance {
  const instance = Object(llama) as Partial<Llama>;
  if (typeof instance.loadModel !== 'function' || !instance._bindings) {
    throw invalidArgument('llama', 'what await getLlama() gave', llama);
  }
  const given = optionsOf(options, ['pool', 'tag']);
  const pool = given.pool === undefined ? undefined : Pool.of(given.pool);
  const tag = given.tag === undefined ? undefined : nameOf(given.tag, 'tag');
  attach(instance as Llama, { pool, tag });
  const first = attached.get(instance as Llama);
  if ((pool ?? first?.pool) !== first?.pool || (tag ?? first?.tag) !== first?.tag) {
    throw makeError('CONFIG', 'This llama is attached already, with another pool or tag.');
  }
  return llama;
}

preferFirstCopy(module);
