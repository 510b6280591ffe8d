// What the tensors of a safetensors checkpoint stand for. A quantised one packs several weights
// into an integer, and keeps scales beside them.
import { readConfig, type Config } from '../config';
import type { Packing, Tensor } from '../model';
import { isCount, isObject, type JsonObject } from './json';

export interface StoredTensor {
  name: string;
  dtype: string;
  elements: number;
  bytes: number;
  start: number;
}

const FLOATS = new Set(['F64', 'F32', 'F16', 'BF16']);
const SCALES =
  /[._](scales?(_inv|_2|_ub)?|qzeros|zeros?|zero_point|biases|g_idx|absmax|quant_map|SCB|weight_(shape|format))$|\.quant_state\./;
const PACKED = /[._](q?weight|weight_packed|blocks|W_q)$/;

/** Below these, transformers loads the weights as 16-bit floats. */
const FP8: Packing = { name: 'FP8', capability: 8.9 };
const MXFP4: Packing = { name: 'MXFP4', capability: 7.5 };
const NVFP4: Packing = { name: 'NVFP4', capability: 10 };
/** transformers unpacks some of these, such as compressed-tensors, on every GPU. */
const INTEGERS: Packing = { name: 'Packed', capability: 0 };

function schemeOf(path: string, config: Config | undefined): JsonObject | undefined {
  const { quantization_config: own, quantization, text_config: text } = config?.values ?? {};
  const inConfig = [own, quantization, isObject(text) && text.quantization_config].find(isObject);
  const beside = (name: string) => readConfig(path, name)?.values;
  return inConfig ?? beside('quantize_config.json') ?? beside('hf_quant_config.json');
}

function bitsOf(scheme: JsonObject, text: string): number | undefined {
  const groups = Object.values(isObject(scheme.config_groups) ? scheme.config_groups : {});
  const weights = groups.map((group) => isObject(group) && group.weights).find(isObject);
  const stated = [scheme.bits, scheme.w_bit, scheme.nbits, weights?.num_bits].find(isCount);
  if (stated) return stated;
  if (scheme.load_in_8bit === true) return 8;
  if (scheme.load_in_4bit === true || /fp4|int4/.test(text)) return 4;
  return scheme.quant_method === 'bitnet' ? 2 : undefined;
}

export function unpacked(
  tensors: StoredTensor[],
  path: string,
  config: Config | undefined,
  notes: string[],
): Tensor[] {
  const scheme = schemeOf(path, config);
  const text = JSON.stringify(scheme ?? {}).toLowerCase();
  const bits = scheme && bitsOf(scheme, text);
  const packing = text.includes('mxfp4') ? MXFP4 : text.includes('nvfp4') ? NVFP4 : INTEGERS;
  const isPacked = ({ name, dtype }: StoredTensor) => /^[IU]\d/.test(dtype) && PACKED.test(name);
  if (!bits && tensors.some((tensor) => isPacked(tensor) && tensor.dtype !== 'I8')) {
    notes.push(
      'The weights are packed in a way that no config gives, so there are more parameters than counted.',
    );
  }
  return tensors.map((tensor): Tensor => {
    const { name, dtype, elements, bytes, start } = tensor;
    // A quantised checkpoint is loaded as it is, its scales included.
    const convertible = !scheme && FLOATS.has(dtype);
    // Spreading the common fields would cost more than parsing them did.
    const holding = (parameters: number, packing?: Packing): Tensor => ({
      name,
      bytes,
      start,
      convertible,
      parameters,
      packing,
    });
    if (scheme && SCALES.test(name)) return holding(0);
    if (bits && bits < 16 && isPacked(tensor)) {
      return holding(Math.max(elements, Math.floor((bytes * 8) / bits)), packing);
    }
    return holding(elements, dtype.startsWith('F8') ? FP8 : undefined);
  });
}
