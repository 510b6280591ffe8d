import type { DeviceBuffer } from '../pool/buffer';

/** One allocation from the pool, cut into buckets whose ids start at `firstId`. */
export class Slab {
  private readonly low: number;
  private readonly high: number;
  taken = 0;
  /** Its place in the list of slabs that are partly taken, or -1. */
  openAt = -1;
  private readonly returned: number[] = [];

  constructor(
    readonly buffer: DeviceBuffer,
    readonly firstId: number,
  ) {
    const { address } = buffer;
    this.low = Number(address & 0xffff_ffffn);
    this.high = Number(address >> 32n);
  }

  /** Puts the address of the byte at `offset` in a 64-bit table, without making a bigint. */
  writeAddress(words: Uint32Array, index: number, offset: number): void {
    const low = this.low + offset;
    words[2 * index] = low;
    words[2 * index + 1] = this.high + Math.floor(low / 2 ** 32);
  }

  take(): number {
    // With none returned, the taken buckets are exactly the first ones.
    const id = this.returned.pop() ?? this.firstId + this.taken;
    this.taken++;
    return id;
  }

  give(id: number): void {
    if (--this.taken === 0) this.returned.length = 0;
    else this.returned.push(id);
  }
}
