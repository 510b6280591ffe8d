// llama.cpp's objects are freed on another thread, and a call that meets one half freed crashes.
import type { Disposing } from './types';

/** Keeps the calls on one native model or context apart from its disposal. */
export class Lifetime {
  private readonly waits = new AbortController();
  /** Aborts once its owner is being disposed of. The disposal may be waiting for a call's wait. */
  readonly signal: AbortSignal = this.waits.signal;
  private latest: Promise<unknown> = Promise.resolve();
  private ending: Promise<void> | undefined;

  /** `owner` is node-llama-cpp's object around the native one. */
  follow(owner: Disposing): void {
    const abort = (): void => {
      try {
        owner._ensureNotDisposed();
      } catch (disposedError) {
        this.waits.abort(disposedError);
      }
    };
    abort();
    if (!this.signal.aborted) owner.onDispose.createListener(abort);
  }

  requireAlive(): void {
    if (this.ending) throw this.signal.reason;
  }

  /** Makes an asynchronous native call once the one before it has ended. */
  run<T>(call: () => Promise<T>): Promise<T> {
    this.requireAlive();
    const result = this.latest.then(call);
    this.latest = result.catch(() => undefined);
    return result;
  }

  /** Calls `free` once, after the calls that have begun. No other call begins. */
  end(free: () => Promise<void> | undefined): Promise<void> {
    this.waits.abort(new Error('Object is disposed'));
    return (this.ending ??= this.latest.then(free));
  }

  /** If it is ending, this rejects once the memory is free. */
  async requireNotEnded(): Promise<void> {
    await this.ending;
    this.requireAlive();
  }
}

/** Has each native method that `subclass` does not override throw once the disposal has begun. */
export function guardInherited(subclass: { prototype: { readonly lifetime: Lifetime } }): void {
  const { prototype } = subclass;
  const inherited = Object.getOwnPropertyDescriptors(Object.getPrototypeOf(prototype) as object);
  for (const [name, { value: method }] of Object.entries<{ value?: unknown }>(inherited)) {
    if (typeof method !== 'function' || Object.hasOwn(prototype, name)) continue;
    Object.defineProperty(prototype, name, {
      value(this: typeof prototype, ...args: unknown[]): unknown {
        this.lifetime.requireAlive();
        return Reflect.apply(method, this, args);
      },
    });
  }
}
