import type { GroupStats, ModelState, WaitCause } from './groups';
import type { MemoryMap } from './memory-map';
import { lazyBinding } from './addon';

export interface TagStats {
  requestedBytes: number;
  allocatedBytes: number;
  liveBuffers: number;
  /** The tag's own limit, or null. */
  limitBytes: number | null;
}

export type { ModelState, WaitCause };

export interface ModelStats {
  state: ModelState;
  /** What its loads and resident leases have on the device. */
  residentBytes: number;
  /** What its other leases allocated, and is still live. */
  runningBytes: number;
  /** The resident bytes that are off the device, while it sleeps. */
  savedBytes: number;
  /** The budget that its leases have taught it. */
  budgetBytes: number;
  /** Its own limit, or null. */
  limitBytes: number | null;
  pinned: boolean;
  /** Running now. */
  leases: number;
  loads: number;
  totalLoadMs: number;
  sleeps: number;
  totalSleepMs: number;
  wakes: number;
  totalWakeMs: number;
}

/** The queue of `acquire`, `admit`, `model.use` and `store.use`, over all threads. Counts only ever rise. */
export interface QueueStats {
  /** Requests waiting now. */
  depth: number;
  peakDepth: number;
  /** The depth past which a request gets `ERR_VRAMPOOL_QUEUE_FULL`. */
  limit: number;
  /** What the waiting requests ask for. */
  waitingBytes: number;
  /** What the first of them waits for, or null. */
  waitingFor: WaitCause | null;
  admitted: number;
  /** The admitted requests that had to wait, and how long they waited. */
  waits: number;
  totalWaitMs: number;
  maxWaitMs: number;
  timedOut: number;
  aborted: number;
  /** Requests turned away because the queue was full. */
  rejected: number;
}

export interface PoolStats {
  /** What the live buffers asked for. */
  requestedBytes: number;
  /** The same, with each buffer rounded up to 256 bytes. */
  allocatedBytes: number;
  /** What the pool holds of the device, in use or cached. */
  reservedBytes: number;
  peakRequestedBytes: number;
  peakAllocatedBytes: number;
  peakReservedBytes: number;
  limitBytes: number;
  /** The floor that `trim` and idle release keep. */
  reserveBytes: number;
  /** Freed, but waiting for a copy or for another stream. */
  deferredBytes: number;
  /** Held for admitted work and not yet drawn. */
  budgetBytes: number;
  /** Of the reserved bytes, those that libraries took for themselves, in whole pages. */
  externalBytes: number;
  /** Of the allocated bytes, those that were freed but are kept for captured graphs. */
  graphBytes: number;
  /** Held above the limit, after a call that cannot be refused or since the limit was lowered. */
  overdraftBytes: number;
  largestAllocatableBytes: number;
  liveBuffers: number;
  slabs: number;
  /** Stitched address ranges that are mapped now, in use or cached. */
  stitches: number;
  /** Driver calls so far that get, map or return memory. */
  driverCalls: number;
  outOfMemoryErrors: number;
  /** By name, each tag that has live buffers or a limit. Untagged buffers are not listed. */
  tags: Record<string, TagStats>;
  /** By name, the models of all threads. */
  models: Record<string, ModelStats>;
  queue: QueueStats;
  /** The pools that share this one's limit, with itself first, or null. */
  group: GroupStats | null;
  deviceFreeBytes: number;
  deviceTotalBytes: number;
  /** The device's first unrecoverable error, or null while it is healthy. */
  fault: string | null;
}

interface StatsBinding {
  stats(pool: number, withModels: boolean): PoolStats;
  resetPeaks(pool: number): void;
  memoryMap(pool: number): MemoryMap;
  validate(pool: number): void;
}

export const nativeStats = lazyBinding<StatsBinding>('stats');

/** The figures of the pool and its tags, at a cost that does not grow with its models. */
export function readTotals(pool: number): Omit<PoolStats, 'models' | 'group'> {
  return nativeStats().stats(pool, false);
}
