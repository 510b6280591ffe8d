import type { DeviceBuffer } from './buffer';

const FIRST_SWEEP = 64;

/** Buffers in order of arrival. It forgets freed ones in time, so a long life costs no memory. */
export class BufferList {
  private buffers: DeviceBuffer[] = [];
  private sweepAt = FIRST_SWEEP;

  add(buffer: DeviceBuffer): void {
    if (this.buffers.push(buffer) < this.sweepAt) return;
    this.buffers = this.buffers.filter(({ live }) => live);
    this.sweepAt = FIRST_SWEEP + 2 * this.buffers.length;
  }

  /** Newest first. */
  freeAll(): void {
    for (const buffer of this.buffers.splice(0).reverse()) if (buffer.live) buffer.free();
  }
}
