// What the tensors of a safetensors checkpoint stand for. A quantised one packs several weights
// into an integer, and keeps scales beside them.
import { readConfig, type Config } from '../config';
import type { Packing, Tensor } from '../model';
import { isCount, isObject, type JsonObject } from './json';

/** Until it is unpacked, its parameters are its elements. */
export interface StoredTensor extends Tensor {
  dtype: string;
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

export function unpack(
  tensors: StoredTensor[],
  path: string,
  config: Config | undefined,
  notes: string[],
): void {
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
  for (const tensor of tensors) {
    // A quantised checkpoint is loaded as it is, its scales included.
    tensor.convertible = !scheme && FLOATS.has(tensor.dtype);
    if (scheme && SCALES.test(tensor.name)) tensor.parameters = 0;
    else if (tensor.dtype.startsWith('F8')) tensor.packing = FP8;
    else if (bits && bits < 16 && isPacked(tensor)) {
      tensor.parameters = Math.max(tensor.parameters, Math.floor((tensor.bytes * 8) / bits));
      tensor.packing = packing;
    }
  }
}
