// llama.cpp's objects are freed on another thread, and a call that meets one half freed crashes.
import type { Disposing } from './types';

/** Keeps the calls on one native model or context apart from its disposal. */
export class Lifetime {
  private readonly waits = new AbortController();
  /** Aborts once its owner is being disposed of. The disposal may be waiting for a call's wait. */
  readonly signal: AbortSignal = this.waits.signal;
  private latest: Promise<unknown> = Promise.resolve();
  private ending: Promise<void> | undefined;
  private readonly joined = new WeakMap<AbortSignal, AbortSignal>();
  /** For a model: the calls on its contexts that have begun, and what their next ones wait for. */
  private readonly below = new Set<Promise<unknown>>();
  private alone: Promise<unknown> | undefined;

  /** A context's has that of its `model`. */
  constructor(private readonly model?: Lifetime) {}

  /** Aborts when `signal` or `other` does. */
  signalWith(other: unknown): AbortSignal {
    if (!(other instanceof AbortSignal)) return this.signal;
    const both = this.joined.get(other) ?? AbortSignal.any([this.signal, other]);
    this.joined.set(other, both);
    return both;
  }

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
    const { model } = this;
    const result = Promise.all([this.latest, model?.alone]).then(call);
    const ended: Promise<unknown> = result
      .catch(() => undefined)
      .finally(() => model?.below.delete(ended));
    model?.below.add(ended);
    this.latest = ended;
    return result;
  }

  /** Like `run`, but no call on any of the model's contexts runs beside it. */
  runAlone(call: () => Promise<void>): Promise<void> {
    const begun = Promise.all(this.below);
    const result = this.run(() => begun.then(call));
    this.alone = this.latest;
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
