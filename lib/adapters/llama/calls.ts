// The two kinds of call into llama.cpp that touch a pool's memory.
import { native as models } from '../../models/binding';
import type { ModelHandle } from '../../models/handle';
import { PRESENCE } from '../../models/options';
import { readTotals } from '../../native/stats';
import { Flag } from '../../pool/admission/binding';
import type { Pool } from '../../pool/pool';
import { lease } from '../hosting/hosting';
import { native } from './binding';
import type { Lifetime } from './lifetime';
import { roomIn } from './room';

export class Calls {
  /** node-llama-cpp's estimate for the model that it is about to load. */
  expectedBytes = 0;

  constructor(
    readonly pool: Pool,
    readonly tag: string,
    /** What node-llama-cpp keeps free on the card, for what a decode takes unannounced. */
    private readonly paddingBytes: number,
  ) {}

  /**
   * For a call that fails cleanly if it is refused. It runs under node-llama-cpp's locks, so it waits
   * for no other work: whoever called the package repeats it, once there is room. A model's load gives
   * its `gpuLayers`.
   */
  async allocate<T>(
    call: () => Promise<T>,
    gpuLayers = 0,
  ): Promise<{ result: T; takenBytes: number }> {
    const expected = this.expectedBytes;
    this.expectedBytes = 0;
    const free = gpuLayers > 0 ? this.roomForLayers(expected / gpuLayers) : undefined;
    const started = native().start(this.pool.id, this.tag, this.budget(), true, call, free);
    const result = await started.result.catch((error: unknown) => {
      throw started.outcome().refusal ?? error;
    });
    const { refusal, takenBytes } = started.outcome();
    if (result === false && refusal) throw refusal;
    return { result, takenBytes };
  }

  /**
   * For a call that would abort if it were refused, and so may overdraw the limit. It runs under a
   * lock that any request may be waiting for, in the context of whichever came first. So it belongs
   * to its model, and to no request.
   */
  async compute<T>(
    handle: ModelHandle | undefined,
    lifetime: Lifetime,
    call: () => Promise<T>,
  ): Promise<T> {
    const { id } = this.pool;
    const run = async (): Promise<T> => {
      if (handle && native().droppedScratch(id, handle.id) > 0) {
        await native().restoreScratch(id, this.tag, this.budget());
      }
      if (this.pool.device.backend === 'cuda') await this.keepPadding();
      const result = await lifetime.run(() =>
        native()
          .start(id, this.tag, this.budget(), false, call)
          .result.catch((error: unknown) => {
            native().noteFailure(id);
            throw error;
          }),
      );
      if (models().repay(id) > 0) await this.pool.admission.waiters.makeRoom(0, Flag.IdleOnly);
      return result;
    };
    if (!handle) return run();
    // Scratch that never fitted the limit overdraws it again.
    const size = native().droppedScratch(id, handle.id);
    const flags = Flag.Resident | Flag.Hidden | Flag.Preferred;
    return lease(handle, run, { ...PRESENCE, size, flags, signal: lifetime.signal });
  }

  /**
   * llama.cpp splits the layers among several GPUs by their free memory, and may round a GPU's share
   * up by one layer. As much again is left for that GPU's part of a context.
   */
  private roomForLayers(layerBytes: number): number {
    return Math.max(Math.floor(roomIn(this.pool, this.tag) - 2 * layerBytes), 0);
  }

  /** The limit can be overdrawn, but the card cannot. */
  private async keepPadding(): Promise<void> {
    const { deviceFreeBytes, reservedBytes, allocatedBytes } = readTotals(this.pool.id);
    const lacking = this.paddingBytes - (deviceFreeBytes + reservedBytes - allocatedBytes);
    if (lacking > 0) await this.pool.admission.waiters.makeRoom(lacking, Flag.IdleOnly);
  }

  private budget(): number {
    return this.pool.admission.budgets.current()?.id ?? 0;
  }
}
