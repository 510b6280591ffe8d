import type { Entry } from './entry';

export type EvictionPolicy = 'lru' | 'warm-up' | 'next-use';

export interface TensorStatus {
  readonly byteLength: number;
  /** Where its contents are. Null while it has no memory, and reads as zeros. */
  readonly tier: 'device' | 'host' | null;
  readonly state: 'free' | 'held' | 'in-use';
}

export interface TierLedger {
  heldBytes: number;
  /** On the host, these are on their way to the device. */
  inUseBytes: number;
  /** Memory for tensors whose contents are in the other tier: kept host copies, arriving buffers. */
  spareBytes: number;
}

export interface TieredStoreStats {
  tensors: number;
  /** Tensors without memory. With both tiers' held and in-use bytes, this counts each tensor once. */
  freeBytes: number;
  device: TierLedger;
  host: TierLedger;
  hostLimitBytes: number;
  policy: EvictionPolicy;
  /** The room that the store leaves for the other allocations of the warm-up pass. */
  headroomBytes: number;
  waitingUses: number;
  /** Copied to the device so far, and the part of it that was prefetched. */
  bytesIn: number;
  prefetchedBytes: number;
  /** Copied to the host so far. */
  bytesOut: number;
  evictions: number;
}

/** @internal */
export function statusOf({ byteLength, onDevice, host, users }: Entry): TensorStatus {
  if (!onDevice && !host) return { byteLength, tier: null, state: 'free' };
  return { byteLength, tier: onDevice ? 'device' : 'host', state: users > 0 ? 'in-use' : 'held' };
}

/**
 * Counted from the tensors themselves, so it cannot drift from them.
 * @internal
 */
export function ledgerOf(
  entries: Iterable<Entry>,
): Pick<TieredStoreStats, 'freeBytes' | 'device' | 'host'> {
  const empty = { heldBytes: 0, inUseBytes: 0, spareBytes: 0 };
  const ledger = { freeBytes: 0, device: { ...empty }, host: { ...empty } };
  for (const entry of entries) {
    const { byteLength, tier, state } = statusOf(entry);
    if (tier === null) ledger.freeBytes += byteLength;
    else ledger[tier][state === 'held' ? 'heldBytes' : 'inUseBytes'] += byteLength;
    if (entry.buffer && tier !== 'device') ledger.device.spareBytes += byteLength;
    if (entry.host && tier !== 'host') ledger.host.spareBytes += byteLength;
  }
  return ledger;
}
