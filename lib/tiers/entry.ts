import type { DeviceBuffer } from '../pool/buffer';
import { quote } from '../base/errors';
import { offsetWithin } from '../pool/range';
import type { PinnedMemory, StreamMark } from './binding';

const POOL_ALIGNMENT = 256;

/** One tensor of a store. With no memory in either tier, it reads as zeros. */
export class Entry {
  /** What it takes of the pool. */
  readonly bytes: number;
  buffer: DeviceBuffer | undefined;
  host: PinnedMemory | undefined;
  /** `buffer` has the contents. */
  onDevice = false;
  /** Nothing else has them. */
  dirty = false;
  /** The buffer's address was given out, so kernels may be queued on it. */
  exposed = false;
  /** The end of those kernels, if it is known. */
  mark: StreamMark | undefined;
  /** The uses that have it, or that it is being brought in for. */
  users = 0;
  /** The store's count of releases when a use last let go of it. */
  releasedAt = 0;
  /** Its eviction or deletion has begun. */
  leaving = false;

  constructor(
    readonly key: string,
    readonly byteLength: number,
  ) {
    this.bytes = Math.ceil(byteLength / POOL_ALIGNMENT) * POOL_ALIGNMENT;
  }

  /** The offset in bytes, if `length` bytes from there lie inside the tensor. */
  offsetOf(offset: unknown, length: number): number {
    return offsetWithin(offset, length, this.byteLength, `the tensor ${quote(this.key)}`);
  }
}

export function totalBytes(entries: readonly Entry[]): number {
  return entries.reduce((sum, { bytes }) => sum + bytes, 0);
}

/**
 * The first candidates that together free `bytes`, or all of them if they cannot. One that a larger
 * one after it makes unnecessary is spared.
 */
export function firstThatFree(
  candidates: Iterable<Entry>,
  bytes: number,
  eligible: (entry: Entry) => boolean = () => true,
): Entry[] {
  const victims: Entry[] = [];
  let surplus = -bytes;
  for (const candidate of candidates) {
    if (candidate.bytes === 0 || !eligible(candidate)) continue;
    victims.push(candidate);
    if ((surplus += candidate.bytes) >= 0) break;
  }
  const needed: Entry[] = [];
  for (const victim of victims.reverse()) {
    if (victim.bytes <= surplus) surplus -= victim.bytes;
    else needed.push(victim);
  }
  return needed.reverse();
}
