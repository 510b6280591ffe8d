// Subclasses of the binding's classes, whose own methods are read-only.
import { VrampoolError } from '../../base/errors';
import type { ModelHandle } from '../../models/handle';
import { leave, loadingModel, settle } from '../hosting/hosting';
import type { Calls } from './calls';
import { guardInherited, Lifetime } from './lifetime';
import type { Bindings, DisposeGuard } from './types';

export interface Served {
  handle: ModelHandle | undefined;
  takenBytes: number;
  lifetime: Lifetime;
}

/** The models and contexts whose memory is the pool's. The others are estimates. */
export const served = new WeakMap<object, Served>();

const LAST_POSITION = 2 ** 31 - 1;

let lastHandle: { dispose(): void } | undefined;

/**
 * A model or context that fails keeps its disposal handle, and its owner's `dispose` may then never end. It
 * takes that just before it makes its native object, which can therefore end it.
 */
export function watchHandles(guard: DisposeGuard): void {
  const create = guard.createPreventDisposalHandle.bind(guard);
  guard.createPreventDisposalHandle = (...args) => (lastHandle = create(...args));
}

export function adaptClasses(bindings: Bindings, calls: Calls): Bindings {
  const handles = new WeakMap<object, typeof lastHandle>();

  function serve(object: { lifetime: Lifetime }, handle: ModelHandle | undefined): void {
    served.set(object, { handle, takenBytes: 0, lifetime: object.lifetime });
    handles.set(object, lastHandle);
    lastHandle = undefined;
  }

  async function initialize(
    object: { lifetime: Lifetime },
    init: () => Promise<boolean>,
    gpuLayers?: number,
  ): Promise<boolean> {
    const entry = served.get(object);
    if (!entry) return object.lifetime.run(init);
    let loaded = false;
    try {
      const { result, takenBytes } = await entry.lifetime.run(() =>
        calls.allocate(init, gpuLayers),
      );
      // The load that this is part of must not end while llama.cpp still holds its memory.
      await entry.lifetime.requireNotEnded();
      entry.takenBytes = takenBytes;
      return (loaded = result);
    } finally {
      if (!loaded) handles.get(object)?.dispose();
    }
  }

  class AddonModel extends bindings.AddonModel {
    readonly lifetime = new Lifetime();
    readonly #gpuLayers: number | undefined;
    #loaded = false;

    constructor(...args: ConstructorParameters<Bindings['AddonModel']>) {
      super(...args);
      this.#gpuLayers = args[1].gpuLayers;
      if (!args[1].noAlloc && !args[1].vocabOnly) serve(this, loadingModel(calls.pool));
    }

    override async init(...args: unknown[]): Promise<boolean> {
      this.#loaded = await initialize(this, () => super.init(...args), this.#gpuLayers);
      const handle = served.get(this)?.handle;
      if (this.#loaded && handle) settle(handle, this);
      return this.#loaded;
    }

    /** It only sets a flag, and its caller is a listener that must not throw. */
    override abortActiveModelLoad(): void {
      super.abortActiveModelLoad();
    }

    override async loadLora(lora: unknown): Promise<void> {
      await this.lifetime.run(() => calls.allocate(() => super.loadLora(lora)));
    }

    override async dispose(): Promise<void> {
      // A load that has not ended yet fails, and that closes its model.
      const handle = this.#loaded ? served.get(this)?.handle : undefined;
      await this.lifetime.end(() => super.dispose());
      if (handle && !handle.heldByCaller()) await leave(handle);
    }
  }

  class AddonContext extends bindings.AddonContext {
    readonly lifetime: Lifetime;
    /** The sequences that count as empty, and that the next lease clears. */
    readonly #toClear = new Set<number>();

    constructor(...args: ConstructorParameters<Bindings['AddonContext']>) {
      super(...args);
      const model = served.get(args[0]);
      this.lifetime = new Lifetime(model?.lifetime);
      if (model) serve(this, model.handle);
    }

    override init(): Promise<boolean> {
      return initialize(this, () => super.init());
    }

    override dispose(): Promise<void> {
      return this.lifetime.end(() => super.dispose());
    }

    /** Every call that touches the context's device memory goes through this. */
    compute<T>(call: () => Promise<T>): Promise<T> {
      const afterClearing = (): Promise<T> => {
        for (const sequence of this.#toClear) {
          this.#toClear.delete(sequence);
          super.disposeSequence(sequence);
        }
        return call();
      };
      const entry = served.get(this);
      return entry ? calls.compute(entry.handle, this.lifetime, afterClearing) : afterClearing();
    }

    clearLater(sequence: number): void {
      this.#toClear.add(sequence);
    }

    /**
     * This call is synchronous and so can have no lease, but some caches, such as DeepSeek-V4's, zero
     * device memory in it. Removing a bounded range of cells only edits tables in every cache.
     */
    override disposeSequence(sequence: number): void {
      this.removeTokenCellsFromSequence(sequence, 0, LAST_POSITION);
      this.clearLater(sequence);
    }

    override getSequenceKvCacheMinPosition(sequence: number): number {
      this.lifetime.requireAlive();
      return this.#toClear.has(sequence) ? -1 : super.getSequenceKvCacheMinPosition(sequence);
    }

    override decodeBatch(): Promise<void> {
      return this.compute(() => super.decodeBatch());
    }

    override saveSequenceStateToFile(...args: unknown[]): Promise<unknown> {
      return this.compute(() => super.saveSequenceStateToFile(...args));
    }

    override loadSequenceStateFromFile(...args: unknown[]): Promise<unknown> {
      return this.compute(() => super.loadSequenceStateFromFile(...args));
    }

    override restoreCheckpoint(...args: unknown[]): Promise<unknown> {
      return this.compute(() => super.restoreCheckpoint(...args));
    }

    override copySequenceStateFromOtherSequence(...args: unknown[]): Promise<unknown> {
      return this.compute(() => super.copySequenceStateFromOtherSequence(...args));
    }
  }

  // Releases before 3.18 have no checkpoints, and never make one of ours.
  const Checkpoint = bindings.AddonContextSequenceCheckpoint ?? (Object as never);
  class AddonContextSequenceCheckpoint extends Checkpoint {
    /**
     * Nobody handles the failure of one that is taken after a batch, so the process would end. One
     * that gets no lease stays empty instead, and the package evaluates again what it would restore.
     */
    override async init(context: AddonContext, sequence: number): Promise<void> {
      try {
        await context.compute(() => super.init(context, sequence));
      } catch (error) {
        if (!(error instanceof VrampoolError) && !context.lifetime.signal.aborted) throw error;
      }
    }
  }

  guardInherited(AddonModel);
  guardInherited(AddonContext);
  // The original stays alive as the prototype, since its finalizer frees the backend.
  const ours = { AddonModel, AddonContext, AddonContextSequenceCheckpoint };
  return Object.create(bindings, Object.getOwnPropertyDescriptors(ours)) as Bindings;
}
