import { VrampoolError } from '../base/errors';
import type { Pool } from '../pool/pool';
import { ModelHandle } from './handle';
import { noteNames } from './named';
import type { Definition } from './options';

/** Defines a model in the pool. */
export function createHandle<Value>(pool: Pool, definition: Definition<Value>): ModelHandle<Value> {
  const handle = new ModelHandle(pool, definition);
  const { name, copyOf = name } = definition;
  noteNames(pool, [name, copyOf]);
  return handle;
}

/** Only the refusal itself can tell, since another thread may have closed that model since. */
export function isNameTaken(error: unknown): boolean {
  return error instanceof VrampoolError && error.message.includes('already has a model named');
}
