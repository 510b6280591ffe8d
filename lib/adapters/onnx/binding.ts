import { lazyBinding } from '../../native/addon';

interface OnnxBinding {
  libraryPath(): string;
  /** Gives the tag, which is that of the first call. */
  attach(pool: number, tag: string | undefined, logSeverity: number): string;
  noteThatThreadRebuilds(): void;
  /** Blocks until no other thread can be capturing a graph on the GPU, and keeps it so. */
  betweenCaptures(gpu: number, call: () => unknown): unknown;
  /** What `call` allocates is a part of the model's load, or with model 0, of the budget's work. */
  allocateAs(
    pool: number,
    budget: number,
    model: number,
    tag: string,
    call: () => unknown,
  ): unknown;
  /** The recent refusal that a message of the runtime quotes. */
  refusalIn(text: string): Error | undefined;
  /** `quiet`: no work uses what it frees. `finishes`: it waits for its work, unless it throws. */
  call(pool: number, quiet: boolean, finishes: boolean, call: () => unknown): unknown;
}

export const native = lazyBinding<OnnxBinding>('onnx');
