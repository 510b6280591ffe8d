// Safetensors: a length, that much JSON, then the data. @huggingface/hub reads these headers only
// over HTTP.
import { largest, sum } from '../../base/numbers';
import { badFile, quote } from '../../base/errors';
import { architectureOf, readConfig } from '../config';
import type { Model } from '../model';
import { allParts, referredPath, withFile, type ModelFile } from './file';
import { isCount, isObject, parseObject, type JsonObject } from './json';
import { type StoredTensor, unpack } from './quantised';

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

function isCounts(value: unknown): value is number[] {
  return Array.isArray(value) && value.every(isCount);
}

/** Every dtype but BOOL has its width in its name: U8, BF16, F8_E4M3, F4. */
function bitsOf(dtype: string): number {
  return dtype === 'BOOL' ? 8 : Number(/^(?:BF|[FIUC])(\d+)(?:_|$)/.exec(dtype)?.[1]);
}

function entryOf(file: ModelFile, name: string, value: unknown): StoredTensor {
  const damaged = (problem: string): Error =>
    file.error(`is damaged: the tensor ${quote(name)} ${problem}`);
  const { dtype, shape, data_offsets: offsets } = isObject(value) ? value : {};
  const [start, end] = isCounts(offsets) && offsets.length === 2 ? offsets : [];
  if (typeof dtype !== 'string' || !isCounts(shape) || start === undefined || end === undefined) {
    throw damaged('needs a dtype, a shape and two data offsets');
  }
  const bits = bitsOf(dtype);
  if (!bits) throw damaged(`has the unknown dtype ${quote(dtype)}`);
  const elements = shape.reduce((product, size) => product * size, 1);
  const bytes = end - start;
  if (elements * bits !== bytes * 8) {
    throw damaged(
      `has ${bytes} bytes, which is not the size of ${elements} ${quote(dtype)} elements`,
    );
  }
  return { name, dtype, parameters: elements, bytes, start, convertible: false };
}

function readTensors(file: ModelFile): StoredTensor[] {
  if (file.size > 8 && file.opening()[8] !== '{') throw file.error('is not a safetensors file');
  const length = file.uint(8);
  if (length > MAX_HEADER_BYTES) {
    throw file.error(`has a header of ${length} bytes, over the limit of ${MAX_HEADER_BYTES}`);
  }
  const entries = Object.entries(parseObject(file.read(length).toString(), file.path))
    .filter(([name]) => name !== '__metadata__')
    .map(([name, value]) => entryOf(file, name, value))
    .sort((a, b) => a.start - b.start || a.bytes - b.bytes);

  let end = 0;
  for (const { name, start, bytes } of entries) {
    if (start !== end) {
      throw file.error(`is damaged: the tensor ${quote(name)} starts at ${start}, not at ${end}`);
    }
    end += bytes;
  }
  file.skip(end);
  if (file.position < file.size) {
    throw file.error(`is damaged: ${file.size - file.position} bytes follow its last tensor`);
  }
  return entries;
}

function modelOf(path: string, shards: ReadonlyMap<string, StoredTensor[]>): Model {
  const config = readConfig(path);
  const byName = new Map([...shards.values()].flat().map((tensor) => [tensor.name, tensor]));
  const notes: string[] = [];
  const tensors = [...byName.values()];
  unpack(tensors, path, config, notes);
  if (tensors.some(({ name }) => name.includes('.lora_A.'))) {
    notes.push('This is an adapter. The model that it changes is not counted.');
  }
  const bytesOf = (some: { bytes: number }[]): number => sum(some.map(({ bytes }) => bytes));
  return {
    format: 'safetensors',
    files: [...shards.keys()],
    weightBytes: bytesOf(tensors),
    tensors,
    stagingBytes: largest([...shards.values()].map(bytesOf)),
    architecture: architectureOf(config),
    notes,
  };
}

export function readSafetensors(path: string): Model {
  return modelOf(path, new Map(allParts(path).map((part) => [part, withFile(part, readTensors)])));
}

export function readSafetensorsIndex(path: string, { weight_map: weightMap }: JsonObject): Model {
  if (!isObject(weightMap)) throw badFile(path, 'is not a shard index: it has no weight_map');
  const shards = new Map<string, StoredTensor[]>();
  const namesByFile = new Map<string, Set<string>>();
  for (const [tensor, file] of Object.entries(weightMap)) {
    if (typeof file !== 'string') throw badFile(path, `names no file for ${quote(tensor)}`);
    if (!namesByFile.has(file)) {
      const shard = referredPath(path, file);
      const tensors = shards.get(shard) ?? withFile(shard, readTensors);
      shards.set(shard, tensors);
      namesByFile.set(file, new Set(tensors.map(({ name }) => name)));
    }
    if (!namesByFile.get(file)?.has(tensor)) {
      throw badFile(
        path,
        `puts ${quote(tensor)} in ${quote(file)}, which lacks it. Download both from one revision.`,
      );
    }
  }
  return modelOf(path, shards);
}
