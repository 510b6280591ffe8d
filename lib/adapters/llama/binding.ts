import { lazyBinding } from '../../native/addon';

export interface Outcome {
  refusal?: Error;
  takenBytes: number;
}

interface LlamaBinding {
  /** The paths of node-llama-cpp's addons that the process has loaded. */
  addons(): string[];
  attach(pool: number): void;
  /**
   * What the asynchronous work that `call` starts allocates comes from the pool. It is told that the
   * pool's GPU has `freeBytes` free.
   */
  start<T>(
    pool: number,
    tag: string,
    budget: number,
    refusable: boolean,
    call: () => T,
    freeBytes?: number,
  ): { result: T; outcome: () => Outcome };
  /** A call that failed may have left work on the device. */
  noteFailure(pool: number): void;
  droppedScratch(pool: number, model: number): number;
  restoreScratch(pool: number, tag: string, budget: number): Promise<void>;
}

export const native = lazyBinding<LlamaBinding>('llama');
