import '../base/bundlers';
import { optionsOf } from '../base/arguments';
import { ModelHandle } from '../models/handle';
import { Model } from '../models/model';
import { definitionOf, MODEL_OPTIONS, type ModelOptions as Options } from '../models/options';
import { preferFirstCopy } from '../native/copies';
import { Pool } from './pool';
import { getPool } from './shared';

export type { UseOptions } from '../models/options';
export type { ModelState, ModelStats } from '../native/stats';
export { Model };

export interface ModelOptions<Value> extends Options<Value> {
  /** Default: the shared pool. */
  pool?: Pool;
}

/** Defines a model, which is loaded at its first use. */
export function defineModel<Value>(name: string, options: ModelOptions<Value>): Model<Value> {
  const fields = optionsOf(options, [...MODEL_OPTIONS, 'pool']);
  const pool = fields.pool === undefined ? getPool() : Pool.of(fields.pool);
  return new Model(new ModelHandle(pool, definitionOf<Value>(name, fields, pool.config)));
}

preferFirstCopy(module);
