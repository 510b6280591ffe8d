import { requireFunction } from '../base/arguments';
import { makeError, notConstructible, quoteName } from '../base/errors';
import type { ModelState } from '../native/stats';
import { Kind } from '../pool/admission/binding';
import { ModelHandle } from './handle';
import { PRESENCE, type UseOptions, useSettingsOf } from './options';
import { use } from './use';

/** Something that is loaded once and used many times, and that takes turns on the device. */
export class Model<Value = unknown> implements AsyncDisposable {
  readonly name: string;
  readonly #handle: ModelHandle<Value>;

  /** @internal */
  constructor(handle: ModelHandle<Value>) {
    if (!(handle instanceof ModelHandle))
      throw notConstructible('Model', 'defineModel(name, options)');
    this.name = handle.name;
    this.#handle = handle;
  }

  get state(): ModelState {
    return this.#handle.state;
  }

  /**
   * Loads or wakes the model, and keeps it on the device with a budget until `fn`, or its promise,
   * ends. What `fn` allocates is charged to the model.
   */
  async use<T>(fn: (value: Value) => T, options?: UseOptions): Promise<Awaited<T>> {
    requireFunction(fn);
    return await use(this.#handle, fn, useSettingsOf(options));
  }

  /** Loads or wakes it now, so that the first use need not. */
  async wake(): Promise<void> {
    await use(this.#handle, () => undefined, PRESENCE);
  }

  /** Saves its memory off the device, once the running leases have ended. */
  sleep(): Promise<void> {
    return this.#handle.leave(Kind.Sleep);
  }

  /** Ends what `load` made, once the running leases have ended. The next use loads it again. */
  unload(): Promise<void> {
    return this.#handle.leave(Kind.Unload);
  }

  /** Rejects the uses that wait, unloads it and frees its name. Harmless when repeated. */
  async close(): Promise<void> {
    if (this.#handle.heldByCaller()) {
      const message = `The model ${quoteName(this.name)} cannot be closed inside its own use, load or unload.`;
      throw makeError('INVALID_ARGUMENT', `${message} Close it after that has ended.`);
    }
    await this.#handle.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
