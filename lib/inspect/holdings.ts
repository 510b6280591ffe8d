import { buffersOf, type Extent, extentsOf, type MemoryMap } from '../native/memory-map';

export interface Holding<Key> {
  key: Key;
  bytes: number;
  buffers: number;
}

/** A map's live buffers in groups, the largest first. Their evicted bytes do not count. */
export function holdingsBy<Key>(map: MemoryMap, keyOf: (buffer: Extent) => Key): Holding<Key>[] {
  const holdings = new Map<Key, Holding<Key>>();
  for (const buffer of buffersOf(map)) {
    const key = keyOf(buffer);
    const holding = holdings.get(key) ?? { key, bytes: 0, buffers: 0 };
    holding.buffers++;
    holdings.set(key, holding);
  }
  for (const region of map.regions) {
    for (const extent of extentsOf(region)) {
      const live = extent.kind === 'live' || extent.kind === 'stitched';
      const holding = live ? holdings.get(keyOf(extent)) : undefined;
      if (holding) holding.bytes += extent.requestedBytes;
    }
  }
  return [...holdings.values()].sort((a, b) => b.bytes - a.bytes);
}
