import '../../base/bundlers';
import { Pool } from '../../api/pool';
import { getPool } from '../../api/shared';
import { nameOf, optionsOf } from '../../base/arguments';
import { makeError } from '../../base/errors';
import { preferFirstCopy } from '../../native/copies';
import { warnOnce } from '../hosting/bypass';
import { attach } from './attach';
import { native } from './binding';
import { NO_CUDA_PROVIDER, OnnxPackage } from './package';
import { type PoolSessionOptions, withPoolOptions } from './session-options';

export type { PoolSessionOptions };

export interface AttachOptions<Own extends object = object> {
  /** Default: the shared pool. A private pool can no longer be closed once it is attached. */
  pool?: Pool;
  /** The runtime's name in `stats().tags`. Default `'onnxruntime'`. */
  tag?: string;
  /** Your own session options, which are checked against the pool and merged into the result. */
  sessionOptions?: Own;
}

/**
 * Registers a pool with the `onnxruntime-node` that is already loaded, and gives the options that
 * make a session allocate from it. It may be called again, and from any thread.
 */
export function attachOnnxRuntime<const Own extends object = object>(
  options?: AttachOptions<Own>,
): Omit<Own, keyof PoolSessionOptions> & PoolSessionOptions {
  if (options instanceof Pool) {
    throw makeError('INVALID_ARGUMENT', 'The pool is an option: attachOnnxRuntime({ pool }).');
  }
  const given = optionsOf(options, ['pool', 'tag', 'sessionOptions']);
  const tag = given.tag === undefined ? undefined : nameOf(given.tag, 'tag');
  const runtime = new OnnxPackage(native().libraryPath());
  const pool = given.pool === undefined ? getPool() : Pool.of(given.pool);
  const merged = withPoolOptions(given.sessionOptions, pool.config);
  attach(runtime, pool, tag);
  if (pool.config.backend === 'cuda' && !runtime.hasCudaProvider) {
    warnOnce(`Sessions with these options cannot start: ${NO_CUDA_PROVIDER}.`);
  }
  return merged as Own & PoolSessionOptions;
}

preferFirstCopy(module);
