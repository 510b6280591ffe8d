// Writes a llama of seeded random weights, and a LoRA adapter for it, that llama.cpp can run.
const fs = require('node:fs');
const { gguf } = require('../plan/models');

const VOCABULARY = 512;
const HEAD_WIDTH = 64;
const LORA_RANK = 8;
const DEFAULTS = { layers: 8, width: 256, feedForward: 704, contextLength: 2048, seed: 1 };
const TOKEN_TYPE = { normal: 1, unknown: 2, control: 3, byte: 6 };
const SPECIAL_TOKENS = ['<unk>', '<s>', '</s>'];
const FIRST_NORMAL_TOKEN = SPECIAL_TOKENS.length + 256;

const bytesOf = (array) => Buffer.from(array.buffer);
const float32 = (value) => ({ type: 6, bytes: bytesOf(Float32Array.of(value)) });
const int32 = (value) => ({ type: 5, bytes: bytesOf(Int32Array.of(value)) });

/** A SentencePiece vocabulary: the special tokens, every byte, then letters and short words. */
function tokenizer() {
  const tokens = [...SPECIAL_TOKENS];
  const types = [TOKEN_TYPE.unknown, TOKEN_TYPE.control, TOKEN_TYPE.control];
  for (let byte = 0; byte < 256; byte++) {
    tokens.push(`<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`);
    types.push(TOKEN_TYPE.byte);
  }
  const letters = [...'abcdefghijklmnopqrstuvwxyz'];
  const starts = letters.map((letter) => `▁${letter}`);
  const words = starts.flatMap((start) => letters.map((letter) => start + letter));
  for (const token of ['▁', ...letters, ...starts, ...words].slice(0, VOCABULARY - tokens.length)) {
    tokens.push(token);
    types.push(TOKEN_TYPE.normal);
  }
  return {
    'tokenizer.ggml.model': 'llama',
    'tokenizer.ggml.tokens': tokens,
    'tokenizer.ggml.scores': tokens.map((_, id) => float32(-id)),
    'tokenizer.ggml.token_type': types.map(int32),
    'tokenizer.ggml.unknown_token_id': 0,
    'tokenizer.ggml.bos_token_id': 1,
    'tokenizer.ggml.eos_token_id': 2,
  };
}

/** The matrices of every layer, as `[name, inputs, outputs]`. */
function layerMatrices({ layers, width, feedForward }) {
  return Array.from({ length: layers }, (_, layer) => [
    ...['q', 'k', 'v', 'output'].map((name) => [`blk.${layer}.attn_${name}.weight`, width, width]),
    ...['gate', 'up'].map((name) => [`blk.${layer}.ffn_${name}.weight`, width, feedForward]),
    [`blk.${layer}.ffn_down.weight`, feedForward, width],
  ]).flat();
}

/** `tensors` is `{ name: shape }`, all F32. Norms are ones; a matrix keeps its input's scale. */
function writeRandom(file, metadata, tensors, seed) {
  const typed = Object.entries(tensors).map(([name, shape]) => [name, ['F32', ...shape]]);
  const { head, size } = gguf(metadata, Object.fromEntries(typed));
  const bytes = Buffer.alloc(size);
  head.copy(bytes);
  let offset = Math.ceil(head.length / 32) * 32;
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  for (const [name, [inputs, outputs, copies = 1]] of Object.entries(tensors)) {
    const values = new Float32Array(bytes.buffer, offset, inputs * (outputs ?? 1) * copies);
    offset += Math.ceil(values.byteLength / 32) * 32;
    const scale = Math.sqrt(3 / (name === 'token_embd.weight' ? 1 : inputs)) / 2 ** 31;
    for (let i = 0; i < values.length; i++) {
      state ^= state << 13;
      state ^= state >>> 17;
      state ^= state << 5;
      values[i] = outputs === undefined ? 1 : state * scale;
    }
    // Greedy sampling then picks only whole characters, and never ends the text.
    if (name === 'output.weight') values.fill(0, 0, FIRST_NORMAL_TOKEN * inputs);
  }
  fs.writeFileSync(file, bytes);
  return file;
}

/**
 * Returns `file`. `width` is a multiple of 64. The defaults give about 25 MiB. With `ranker` it is a
 * Qwen3, which is a llama with two more norms, and it can score documents.
 */
function writeLlama(file, { ranker, ...options } = {}) {
  const sizes = { ...DEFAULTS, ...options };
  const { layers, width } = sizes;
  const tensors = {
    'token_embd.weight': [width, VOCABULARY],
    'output_norm.weight': [width],
    'output.weight': [width, VOCABULARY],
  };
  for (let layer = 0; layer < layers; layer++) {
    for (const name of ['attn', 'ffn']) tensors[`blk.${layer}.${name}_norm.weight`] = [width];
    for (const name of ranker ? 'qk' : '')
      tensors[`blk.${layer}.attn_${name}_norm.weight`] = [HEAD_WIDTH];
  }
  if (ranker) tensors['cls.output.weight'] = [width, 2];
  const architecture = ranker ? 'qwen3' : 'llama';
  for (const [name, ...shape] of layerMatrices(sizes)) tensors[name] = shape;
  const metadata = {
    'general.architecture': architecture,
    'general.file_type': 0,
    [`${architecture}.context_length`]: sizes.contextLength,
    [`${architecture}.embedding_length`]: width,
    [`${architecture}.block_count`]: layers,
    [`${architecture}.feed_forward_length`]: sizes.feedForward,
    [`${architecture}.attention.head_count`]: width / HEAD_WIDTH,
    [`${architecture}.attention.head_count_kv`]: width / HEAD_WIDTH,
    [`${architecture}.attention.layer_norm_rms_epsilon`]: float32(1e-5),
    [`${architecture}.rope.dimension_count`]: HEAD_WIDTH,
    [`${architecture}.vocab_size`]: VOCABULARY,
    ...(ranker && { 'qwen3.classifier.output_labels': ['yes', 'no'] }),
    ...tokenizer(),
  };
  return writeRandom(file, metadata, tensors, sizes.seed);
}

/** Writes an adapter for the model that `writeLlama` makes of the same options. Returns `file`. */
function writeLora(file, { firstRank = LORA_RANK, ...options } = {}) {
  const sizes = { ...DEFAULTS, ...options };
  const tensors = {};
  let rank = firstRank;
  for (const [name, inputs, outputs] of layerMatrices(sizes)) {
    tensors[`${name}.lora_a`] = [inputs, rank];
    tensors[`${name}.lora_b`] = [rank, outputs];
    rank = LORA_RANK;
  }
  const metadata = {
    'general.architecture': 'llama',
    'general.type': 'adapter',
    'adapter.type': 'lora',
    'adapter.lora.alpha': float32(LORA_RANK / 2),
  };
  return writeRandom(file, metadata, tensors, sizes.seed + 1);
}

/** A DeepSeek-V4 of about 6 MiB, with a layer of each kind. Its cache is partly recurrent state. */
function writeDeepSeek4(file) {
  const [width, head, indexerHead, heads, rank, experts, streams] = [256, 128, 64, 2, 64, 2, 4];
  const ratios = [0, 4, 128];
  const mixer = (name, size, scales) => ({
    [`${name}_fn.weight`]: [streams * width, size],
    [`${name}_base.weight`]: [size],
    [`${name}_scale.weight`]: [scales],
  });
  const compressor = (name, ratio, outputs, size = (ratio === 4 ? 2 : 1) * outputs) => ({
    [`${name}_compressor_kv.weight`]: [width, size],
    [`${name}_compressor_gate.weight`]: [width, size],
    [`${name}_compressor_ape.weight`]: [size, ratio],
    [`${name}_compressor_norm.weight`]: [outputs],
  });
  const layer = (ratio) => ({
    'attn_norm.weight': [width],
    'attn_sinks.weight': [heads],
    'attn_q_a.weight': [width, rank],
    'attn_q_a_norm.weight': [rank],
    'attn_q_b.weight': [rank, heads * head],
    'attn_kv.weight': [width, head],
    'attn_kv_a_norm.weight': [head],
    'attn_output_a.weight': [heads * head, rank],
    'attn_output_b.weight': [rank, width],
    ...mixer('hc_attn', (2 + streams) * streams, 3),
    ...mixer('hc_ffn', (2 + streams) * streams, 3),
    ...(ratio > 0 && compressor('attn', ratio, head)),
    ...(ratio === 4 && {
      'indexer.proj.weight': [width, heads],
      'indexer.attn_q_b.weight': [rank, heads * indexerHead],
      ...compressor('indexer', ratio, indexerHead),
    }),
    'ffn_norm.weight': [width],
    'ffn_gate_inp.weight': [width, experts],
    'exp_probs_b.bias': [experts],
    'ffn_gate_exps.weight': [width, rank, experts],
    'ffn_up_exps.weight': [width, rank, experts],
    'ffn_down_exps.weight': [rank, width, experts],
    'ffn_gate_shexp.weight': [width, rank],
    'ffn_up_shexp.weight': [width, rank],
    'ffn_down_shexp.weight': [rank, width],
  });
  const prefixed = (prefix, fields) =>
    Object.fromEntries(Object.entries(fields).map(([key, value]) => [`${prefix}.${key}`, value]));
  const tensors = Object.assign(
    {
      'token_embd.weight': [width, VOCABULARY],
      'output_norm.weight': [width],
      'output.weight': [width, VOCABULARY],
      ...mixer('output_hc', streams, 1),
    },
    ...ratios.map((ratio, index) => prefixed(`blk.${index}`, layer(ratio))),
  );
  const settings = {
    context_length: 2048,
    embedding_length: width,
    block_count: ratios.length,
    vocab_size: VOCABULARY,
    'rope.dimension_count': indexerHead / 2,
    'attention.head_count': heads,
    'attention.head_count_kv': 1,
    'attention.key_length': head,
    'attention.value_length': head,
    'attention.layer_norm_rms_epsilon': float32(1e-5),
    'attention.q_lora_rank': rank,
    'attention.sliding_window': 128,
    'attention.indexer.head_count': heads,
    'attention.indexer.key_length': indexerHead,
    'attention.indexer.top_k': 16,
    'attention.output_group_count': 1,
    'attention.output_lora_rank': rank,
    'attention.compress_rope_freq_base': float32(160000),
    'attention.compress_ratios': ratios,
    'hyper_connection.count': streams,
    'hyper_connection.sinkhorn_iterations': 4,
    'hyper_connection.epsilon': float32(1e-6),
    hash_layer_count: 0,
    expert_count: experts,
    expert_used_count: 1,
    expert_shared_count: 1,
    expert_feed_forward_length: rank,
    expert_gating_func: 4,
    expert_weights_scale: float32(1),
    expert_weights_norm: { type: 7, bytes: Buffer.of(1) },
    swiglu_clamp_exp: float32(10),
  };
  const metadata = {
    'general.architecture': 'deepseek4',
    ...prefixed('deepseek4', settings),
    ...tokenizer(),
  };
  return writeRandom(file, metadata, tensors, 1);
}

module.exports = { writeDeepSeek4, writeLlama, writeLora };
