import { nameOf, optionsOf } from '../base/arguments';
import { invalidArgument } from '../base/errors';
import { parseSize } from '../base/size';
import { isCount, isObject, type JsonObject } from './formats/json';
import type { Dtype } from './model';

const DTYPES = new Map<string, Dtype | undefined>([
  ['auto', undefined],
  ['fp32', 'fp32'],
  ['float32', 'fp32'],
  ['fp16', 'fp16'],
  ['float16', 'fp16'],
  ['bf16', 'bf16'],
  ['bfloat16', 'bf16'],
]);

interface Gpu {
  memory: number;
  computeCapability?: string;
  cudaVersion?: string;
}

/** `PlanOptions`, checked and in bytes. */
export type Wishes = ReturnType<typeof wishesOf>;

function ifGiven<T>(value: unknown, name: string, read: (value: unknown, name: string) => T) {
  return value === undefined || value === null ? undefined : read(value, name);
}

function positive(value: unknown, name: string): number {
  if (isCount(value) && value > 0 && value < 2 ** 31) return value;
  throw invalidArgument(name, 'a whole number from 1 to 2^31 - 1', value);
}

/** As model cards write them: 32k is 32,768. */
function tokens(value: unknown, name: string): number {
  if (typeof value !== 'string') return positive(value, name);
  const text = value
    .trim()
    .toLowerCase()
    .replace(/[,_](?=\d{3}\b)/g, '');
  const [, digits, unit = ''] = /^(\d+|\d+\.\d+(?= ?[km])) ?([km]?)$/.exec(text) ?? [];
  const count = Number(digits) * 1024 ** ['', 'k', 'm'].indexOf(unit);
  if (isCount(count) && count > 0 && count < 2 ** 31) return count;
  throw invalidArgument(name, "a whole number of tokens, such as 8192 or '32k'", value);
}

/** A machine of 24 bytes is a missing unit. */
function memory(value: unknown, name: string): number {
  const bytes = parseSize(value, name);
  if (bytes >= 2 ** 20) return bytes;
  throw invalidArgument(name, "at least 1 MiB, with a unit as in '24GiB'", value);
}

function version(value: unknown, name: string): string {
  const text = typeof value === 'number' || typeof value === 'string' ? String(value).trim() : '';
  // The bound catches 86 for 8.6, which would make 75 pass for a recent GPU.
  if (!/^[12]?\d(\.\d{1,2}){0,2}$/.test(text)) {
    throw invalidArgument(name, 'a version such as 8.6 or 12.4', value);
  }
  return text.includes('.') ? text : `${text}.0`;
}

function dtype(value: unknown, name: string): Dtype | undefined {
  const text = typeof value === 'string' ? value.toLowerCase() : '';
  if (DTYPES.has(text)) return DTYPES.get(text);
  throw invalidArgument(name, 'auto, fp32, fp16 or bf16', value);
}

/** Gives back `read`, once it is clear that `given` has no other key. */
function complete<T extends object>(given: JsonObject, read: T): T {
  optionsOf(given, Object.keys(read));
  return read;
}

function gpu(value: unknown, name: string): number | Gpu | false {
  if (value === false || isCount(value)) return value;
  if (!isObject(value)) {
    throw invalidArgument(name, "an ordinal, false, or such as { memory: '24GiB' }", value);
  }
  return complete(value, {
    memory: memory(value.memory, "The GPU's memory"),
    computeCapability: ifGiven(value.computeCapability, 'The compute capability', version),
    cudaVersion: ifGiven(value.cudaVersion, 'The CUDA version', version),
  });
}

export function wishesOf(options: unknown) {
  if (!isObject(options)) throw invalidArgument('options', 'an object', options);
  return complete(options, {
    gpu: ifGiven(options.gpu, 'gpu', gpu),
    hostMemory: ifGiven(options.hostMemory, "The host's memory", memory),
    dtype: ifGiven(options.dtype, 'dtype', dtype),
    context: ifGiven(options.context, 'context', tokens),
    requests: ifGiven(options.requests, 'requests', positive) ?? 1,
    activations: ifGiven(options.activations, 'activations', parseSize) ?? 0,
    headroom: ifGiven(options.headroom, 'headroom', parseSize),
    kvBytesPerToken: ifGiven(options.kvBytesPerToken, 'kvBytesPerToken', parseSize),
    variant: ifGiven(options.variant, 'variant', nameOf),
  });
}
