// What a model takes once it is loaded as one dtype.
import { largest, sum } from '../base/numbers';
import { formatSize } from '../base/size';
import type { Machine } from './machine';
import type { CacheShape, Dtype, Model, Packing, Tensor } from './model';
import type { Wishes } from './options';

/** For the pool's rounding: buffers to 256 bytes, and small ones to whole slabs and chunks. */
export const POOL_ALLOWANCE = 32 * 2 ** 20;
const DEFAULT_CONTEXT = 4096;
const LAYER_NAME = /^(?:.*?\.)??(?:layers?|blocks?|blk|h)\.\d+(?=\.)/;

export interface Needs {
  /** Null if there is only a config. */
  loadedWeightBytes: number | null;
  /** The loaded weights of each layer. */
  layerBytes: number[];
  context: number;
  kvBytesPerToken: number | null;
  /** A request's cache at the whole context. */
  cacheBytes: number | null;
  /** What the runtime takes for itself, once and for each request. */
  workBytes: number;
  workBytesPerRequest: number;
  /** node-llama-cpp leaves part of a GPU free. */
  keepsMargin: boolean;
  hostLoadBytes: number;
  notes: string[];
}

type CacheNeeds = Pick<Needs, 'kvBytesPerToken' | 'cacheBytes' | 'workBytesPerRequest'>;

function cacheNeeds(
  cache: CacheShape | null,
  dtypeBytes: number,
  context: number,
  given: number | undefined,
  notes: string[],
): CacheNeeds {
  const { layers = [], elementBytes = dtypeBytes, step = 1, stateBytes = 0 } = cache ?? {};
  const inputBytes = (cache?.perInputToken ?? 0) * (cache?.inputTokens ?? context) * elementBytes;
  const needs = (perToken: number, bytes: number, workBytesPerRequest = 0): CacheNeeds => ({
    kvBytesPerToken: perToken,
    cacheBytes: bytes + inputBytes + stateBytes,
    workBytesPerRequest,
  });
  if (given !== undefined) return needs(given, given * context);
  if (!cache) return { kvBytesPerToken: null, cacheBytes: null, workBytesPerRequest: 0 };

  const bytesWith = (extra: number): number =>
    sum(
      layers.map(({ elements, window = Infinity, compressed = 0 }) => {
        const tokens = Math.ceil(Math.min(context, window + extra) / step) * step;
        return (elements * tokens + compressed * context) * elementBytes;
      }),
    );
  const [bytes, whole] = [bytesWith(0), bytesWith(Infinity)];
  if (layers.some(({ compressed }) => compressed)) {
    notes.push(
      'Beyond its sliding window the cache is compressed. The buffers that compress it, of up to ' +
        'about 1 MiB a layer for each request, are not counted.',
    );
  } else if (bytes < whole) {
    const windowed = layers.filter(({ window = Infinity }) => window < context).length;
    notes.push(
      `${windowed} of the ${layers.length} layers with a cache keep only a sliding window. ` +
        `Where they are made to keep the whole context, a request takes ${formatSize(whole)}.`,
    );
  }
  const perToken =
    sum(layers.map(({ elements, compressed = 0 }) => elements + compressed)) * elementBytes;
  // node-llama-cpp adds a token to llama.cpp's batch, which can cost a window one more step.
  return needs(perToken, bytes, step > 1 ? bytesWith(1) - bytes : 0);
}

/** The packings that the machine cannot compute on. */
function expandedOn(
  machine: Machine,
  tensors: Tensor[],
  notes: string[],
): Set<Packing | undefined> {
  const expanded = new Set<Packing | undefined>();
  const capability =
    machine.device.kind === 'cpu' ? 0 : parseFloat(machine.computeCapability ?? '');
  for (const packing of new Set(tensors.map((tensor) => tensor.packing))) {
    if (!packing) continue;
    const packed = tensors.filter((tensor) => tensor.packing === packing);
    const growth = formatSize(sum(packed.map(({ parameters, bytes }) => 2 * parameters - bytes)));
    const rule = `${packing.name} weights need compute capability ${packing.capability.toFixed(1)}`;
    const kernels = packing.capability ? `${rule} and` : `${packing.name} weights need`;
    if (capability < packing.capability) expanded.add(packing);
    notes.push(
      expanded.has(packing)
        ? `${rule}. Here they load as 16-bit floats, which adds ${growth} and is counted.`
        : `${kernels} kernels for them. Otherwise they load as 16-bit floats, which adds ${growth}.`,
    );
  }
  return expanded;
}

export function needsOf(model: Model, dtype: Dtype, machine: Machine, wishes: Wishes): Needs {
  const notes: string[] = [];
  const onGpu = machine.device.kind === 'gpu';
  const elementBytes = dtype === 'fp32' ? 4 : 2;
  const expanded = expandedOn(machine, model.tensors, notes);
  const loadedBytes = ({ convertible, packing, parameters, bytes }: Tensor): number =>
    convertible ? parameters * elementBytes : expanded.has(packing) ? parameters * 2 : bytes;
  const converted = model.tensors.filter((tensor) => loadedBytes(tensor) !== tensor.bytes);
  const staying = model.tensors.filter(({ onHost }) => onHost && machine.discrete);
  const hostBytes = sum(staying.map(({ bytes }) => bytes));
  if (hostBytes > 0)
    notes.push(`llama.cpp keeps ${formatSize(hostBytes)} of input embeddings on the host.`);
  const loadedWeightBytes =
    model.weightBytes -
    hostBytes +
    sum(converted.map((tensor) => loadedBytes(tensor) - tensor.bytes));

  const layers = new Map<string, number>();
  for (const tensor of model.tensors) {
    const layer = LAYER_NAME.exec(tensor.name)?.[0];
    if (layer) layers.set(layer, (layers.get(layer) ?? 0) + loadedBytes(tensor));
  }

  const { cache } = model.architecture;
  const context = wishes.context ?? Math.min(cache?.maxContext ?? Infinity, DEFAULT_CONTEXT);

  // On a CPU the weights are used where they were read, or converted a tensor at a time.
  const cpuExtra =
    model.format === 'onnx' ? model.stagingBytes : largest(converted.map(({ bytes }) => bytes));
  const hostLoadBytes = onGpu
    ? model.stagingBytes + largest(converted.map(loadedBytes)) + hostBytes
    : loadedWeightBytes + cpuExtra;

  return {
    loadedWeightBytes: model.files.length > 0 ? loadedWeightBytes : null,
    layerBytes: [...layers.values()],
    context,
    ...cacheNeeds(cache, elementBytes, context, wishes.kvBytesPerToken, notes),
    workBytes: model.workBytes?.(context) ?? 0,
    keepsMargin: onGpu && model.format === 'gguf',
    hostLoadBytes,
    notes,
  };
}
