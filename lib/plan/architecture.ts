// What config.json and GGUF metadata have in common: named dimensions, any of which may be absent.
import { badFile, quote } from '../base/errors';
import { formatSize } from '../base/size';
import { isCount } from './formats/json';
import type { Architecture, CacheShape } from './model';

const MAX_LAYERS = 4096;
const MAX_LISTED = 12;
const MAX_INDEXED_RATIO = 4;
/** Runtimes keep recurrent states as fp32. */
const STATE_ELEMENT_BYTES = 4;

export function listed(names: readonly string[]): string {
  const more = names.length - MAX_LISTED;
  return names.slice(0, MAX_LISTED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** The weights can still be planned without it, so it ends as a note. */
class MissingDimension extends Error {}

export class Dimensions {
  constructor(
    readonly path: string,
    private readonly lookUp: (key: string) => unknown,
    /** The keys that have been looked up, and so are understood. */
    readonly seen = new Set<string>(),
  ) {}

  /** The value of the first of the keys that is set. */
  raw(...keys: string[]): unknown {
    for (const key of keys) this.seen.add(key);
    return keys.map(this.lookUp).find((value) => value !== undefined && value !== null);
  }

  /** The same dimensions, with some replaced. */
  with(changes: Readonly<Record<string, unknown>>): Dimensions {
    return new Dimensions(this.path, (key) => changes[key] ?? this.lookUp(key), this.seen);
  }

  /** A whole number, where 0 means the same as none. */
  count(...keys: string[]): number {
    return this.number(keys, 0) ?? 0;
  }

  optional(...keys: string[]): number | undefined {
    return this.number(keys, 1);
  }

  required(...keys: string[]): number {
    return this.optional(...keys) ?? this.missing(keys);
  }

  missing(keys: string[]): never {
    // Python's NaN and Infinity have become null by now.
    const spoiled = keys.find((key) => this.lookUp(key) === null);
    if (spoiled)
      throw badFile(this.path, `gives ${spoiled} as null, NaN or Infinity, not a whole number`);
    throw new MissingDimension(`has no ${keys[0]}`);
  }

  /** The numbers of the layers, from 0. */
  range(layers: number): number[] {
    if (layers <= MAX_LAYERS) return Array.from({ length: layers }, (_, layer) => layer);
    throw badFile(this.path, `has ${layers} layers, over the limit of ${MAX_LAYERS}`);
  }

  /** A dimension that is either one number or a list with one for each layer. */
  at(layer: number, ...keys: string[]): number | undefined {
    const list = this.raw(...keys);
    if (!Array.isArray(list)) return this.number(keys, 0);
    const value: unknown = list[layer];
    if (isCount(value) && value < 2 ** 31) return value;
    throw badFile(this.path, `does not give ${this.keyOf(keys)} for layer ${layer}`);
  }

  /** Whether a layer fills a cache itself, by a list of the layers whose caches are read. */
  isSource(layer: number, ...keys: string[]): boolean {
    const sources = this.raw(...keys);
    return !Array.isArray(sources) || sources.length === 0 || sources.includes(layer);
  }

  headSize(width: number, heads: number): number {
    if (width % heads === 0) return width / heads;
    throw new MissingDimension(`has no head size, and ${heads} heads do not divide ${width}`);
  }

  private keyOf(keys: string[]): string | undefined {
    return keys.find((key) => this.raw(key) !== undefined);
  }

  private number(keys: string[], least: 0 | 1): number | undefined {
    const value = this.raw(...keys);
    if (value === undefined) return undefined;
    // Tools that edit JSON as text put numbers in quotes.
    const count = typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value;
    if (isCount(count) && count >= least && count < 2 ** 31) return count;
    const wanted = least ? 'a positive whole number' : 'a whole number';
    throw badFile(this.path, `gives ${this.keyOf(keys)} as ${quote(value)}, not ${wanted}`);
  }
}

export function unknownCache(name: string | null, reason: string): Architecture {
  const advice = 'Give its bytes per token with kvBytesPerToken (--kv-bytes-per-token).';
  return { name, cache: null, notes: [`${reason}, so the KV cache has no known size. ${advice}`] };
}

/** `suspects` are the file's keys that could bear on the cache. Those that go unread are named. */
export function describeArchitecture(
  name: string | null,
  dimensions: Dimensions,
  suspects: string[],
  cacheOf: (notes: string[]) => CacheShape,
): Architecture {
  const notes: string[] = [];
  try {
    const cache = cacheOf(notes);
    const unread = suspects.filter((key) => !dimensions.seen.has(key));
    if (unread.length > 0 && cache.layers.length > 0) {
      notes.push(
        `The cache may be larger or smaller than counted, since these fields of ` +
          `${dimensions.path} are not understood: ${listed(unread)}.`,
      );
    }
    return { name, cache, notes };
  } catch (error) {
    if (!(error instanceof MissingDimension)) throw error;
    return unknownCache(name, `${dimensions.path} ${error.message}`);
  }
}

/** A request's state in `layers` recurrent layers. `elements` is 0 if the file does not tell. */
export function stateBytesOf(layers: number, elements: number, notes: string[]): number {
  const bytes = layers * elements * STATE_ELEMENT_BYTES;
  const size = bytes
    ? `${formatSize(bytes)} a request, which is counted`
    : 'a size that the file does not give, which is not counted';
  if (layers > 0) notes.push(`${layers} layers keep a recurrent state, of ${size}.`);
  return bytes;
}

/**
 * What a layer keeps of a token where `ratio` tokens share one key of `size` elements. Only a lightly
 * compressed layer has so many keys that it needs an indexer.
 */
export function compressedElements(ratio: number, size: number, indexSize: number): number {
  return ratio && Math.ceil((size + (ratio <= MAX_INDEXED_RATIO ? indexSize : 0)) / ratio);
}

export function wholeContextNote(window: number): string {
  return (
    `The file does not say which layers have its sliding window of ${window} tokens, so all are ` +
    'counted for the whole context.'
  );
}
