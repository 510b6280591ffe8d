/** What the addon's `memoryMapValue` gives. */
export interface MemoryMap {
  regions: Region[];
  tagNames: string[];
  modelNames: string[];
}

/** Contiguous memory: a segment, or a run of mapped pages. */
export interface Region {
  address: number;
  size: number;
  extents: Float64Array;
}

/** In the order of `Extent::State` in native/pool/stats.h. */
const KINDS = ['live', 'stitched', 'deferred', 'spare', 'free'] as const;
const NUMBERS_PER_EXTENT = 9;

export interface Extent {
  address: number;
  size: number;
  requestedBytes: number;
  /** The address and the size that the buffer's user sees. 0 unless live or stitched. */
  bufferAddress: number;
  bufferBytes: number;
  kind: (typeof KINDS)[number];
  stream: number;
  tag: number;
  model: number;
}

export function* extentsOf({ extents }: Region): Generator<Extent> {
  for (let start = 0; start < extents.length; start += NUMBERS_PER_EXTENT) {
    const at = (offset: number): number => extents[start + offset] as number;
    yield {
      address: at(0),
      size: at(1),
      requestedBytes: at(2),
      bufferAddress: at(3),
      bufferBytes: at(4),
      kind: KINDS[at(5)] as Extent['kind'],
      stream: at(6),
      tag: at(7),
      model: at(8),
    };
  }
}

/** One extent for each live buffer, though a stitched one lies in several. */
export function* buffersOf({ regions }: MemoryMap): Generator<Extent> {
  const stitched = new Set<number>();
  for (const region of regions) {
    for (const extent of extentsOf(region)) {
      const { kind, bufferAddress } = extent;
      if (kind === 'stitched' && !stitched.has(bufferAddress)) stitched.add(bufferAddress);
      else if (kind !== 'live') continue;
      yield extent;
    }
  }
}
