import type { BufferRef } from '../native/buffers';
import type { OutOfMemoryError } from '../base/errors';
import { lazyBinding } from '../native/addon';

/** A native object, as an opaque value. */
interface Resource<Kind extends string = string> {
  readonly kind: Kind;
}
export type PinnedMemory = Resource<'pinned memory'>;
export type StreamMark = Resource<'stream mark'>;

interface PinnedBinding {
  /** Null when the host has no room. */
  allocate(pool: number, bytes: number): Promise<PinnedMemory | null>;
  /** A running copy or wait keeps what it needs. Harmless when repeated. */
  release(resource: Resource): void;
  releaseAsync(resource: Resource): Promise<void>;
  write(to: PinnedMemory, from: Uint8Array): void;
  read(from: PinnedMemory, offset: number, to: Uint8Array): void;
  /** These three run on the buffer's stream, and resolve when the data has arrived. */
  upload(to: BufferRef, from: PinnedMemory): Promise<void>;
  download(from: BufferRef, to: PinnedMemory): Promise<void>;
  zero(buffer: BufferRef): Promise<void>;
  createMark(pool: number): StreamMark;
  recordMark(mark: StreamMark, pool: number, stream: number): void;
  /** Waits for the work before the mark, or without one for the whole device. */
  waitForKernels(buffer: BufferRef, mark: StreamMark | undefined): Promise<void>;
  /** Waits for the whole device. `quietly`, it reports no failure. */
  waitForDevice(pool: number, quietly: boolean): void;
  /** Until it is released, this thread waits for the device before it ends. */
  drainAtThreadEnd(pool: number): Resource;
  explainShortage(pool: number, bytes: number, tag: string): OutOfMemoryError;
}

export const native = lazyBinding<PinnedBinding>('pinned');
