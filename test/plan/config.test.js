const { planMemory } = require('../../dist/plan');
const { LLAMA_8B_CONFIG, MACHINE, refusal, safetensors, scratchFolders } = require('./models');

const folder = scratchFolders();
const weights = { 'model.safetensors': safetensors({ a: ['F16', 8] }) };
const planOf = (config, options) =>
  planMemory(folder({ ...weights, 'config.json': config }), { ...MACHINE, ...options });
const llama = (changes) => ({ ...LLAMA_8B_CONFIG, ...changes });
const FALCON = { model_type: 'falcon', hidden_size: 8192, num_hidden_layers: 60, n_head: 128 };
const T5 = { model_type: 't5', d_model: 512, d_kv: 64, num_heads: 8, num_layers: 6 };
const NOVEL = {
  model_type: 'novel',
  num_hidden_layers: 8,
  hidden_size: 512,
  num_attention_heads: 8,
  num_key_value_heads: 2,
};
const novel = (changes) => ({ ...NOVEL, ...changes });
/** The bytes of a token in one layer of that. */
const LAYER = 2 * 2 * 64 * 2;

// Each figure is keys and values x layers x heads x head size x 2 bytes.
test.each([
  ['grouped queries', llama(), 2 * 32 * 8 * 128 * 2],
  ['no grouping', llama({ num_key_value_heads: null }), 2 * 32 * 32 * 128 * 2],
  ['no grouping, as a 0', llama({ num_key_value_heads: 0 }), 2 * 32 * 32 * 128 * 2],
  ['a head size of its own', llama({ head_dim: 64 }), 2 * 32 * 8 * 64 * 2],
  ['GPT-2', { model_type: 'gpt2', n_layer: 12, n_head: 12, n_embd: 768 }, 2 * 12 * 12 * 64 * 2],
  ['multi-query Falcon', { ...FALCON, num_kv_heads: 128 }, 2 * 60 * 1 * 64 * 2],
  [
    'grouped Falcon',
    { ...FALCON, num_kv_heads: 8, multi_query: true, new_decoder_architecture: true },
    2 * 60 * 8 * 64 * 2,
  ],
  [
    'Gemma 3, whose config leaves out its defaults',
    { model_type: 'gemma3', text_config: { model_type: 'gemma3_text', num_hidden_layers: 34 } },
    2 * 34 * 4 * 256 * 2,
  ],
  [
    'latent attention',
    { model_type: 'deepseek_v3', num_hidden_layers: 61, kv_lora_rank: 512, qk_rope_head_dim: 64 },
    61 * 576 * 2,
  ],
  ['T5', { ...T5, num_decoder_layers: 4 }, 2 * 4 * 8 * 64 * 2],
  ['an encoder', { model_type: 'bert', num_hidden_layers: 6 }, 0],
  [
    'an encoder by its task',
    { ...NOVEL, num_key_value_heads: null, architectures: ['XForMaskedLM'] },
    0,
  ],
  ['an encoder with a text config', { model_type: 'clip', text_config: NOVEL }, 0],
  ['a name that nobody knows', NOVEL, 8 * LAYER],
  ["a name that is an object's own property", novel({ model_type: 'constructor' }), 8 * LAYER],
  ['no name', novel({ model_type: undefined }), 8 * LAYER],
  [
    'a config two levels down',
    { model_type: 'omni', thinker_config: { text_config: NOVEL } },
    8 * LAYER,
  ],
  ["Llama's defaults", { model_type: 'llava', text_config: { model_type: 'llama' } }, 524288],
  ['a nested config with no name', { model_type: 'llava_next', text_config: {} }, 524288],
  [
    'a decoder that sees its prompt both ways',
    {
      architectures: ['XForConditionalGeneration'],
      text_config: novel({ use_bidirectional_attention: true }),
    },
    8 * LAYER,
  ],
  ['heads by layer', novel({ num_key_value_heads: [1, 1, 1, 1, 2, 2, 0, 4] }), 6 * LAYER],
  ['values of their own size', novel({ v_head_dim: 32 }), 8 * 2 * 96 * 2],
  ['layers that share a cache', novel({ num_kv_shared_layers: 3 }), 5 * LAYER],
  ['layers that run again', novel({ total_ut_steps: 4 }), 32 * LAYER],
  ["one layer's own config", novel({ per_layer_config: { '05': { head_dim: 192 } } }), 10 * LAYER],
  [
    'wider heads outside windows',
    novel({ sliding_window: 9, sliding_window_pattern: 4, global_head_dim: 128 }),
    10 * LAYER,
  ],
  [
    'an indexer',
    novel({ kv_lora_rank: 512, qk_rope_head_dim: 64, index_head_dim: 128 }),
    8 * 704 * 2,
  ],
  [
    'an indexer in a config of its own',
    novel({
      sparse_attention_config: {
        sparse_index_dim: 128,
        sparse_attention_freq: [0, 0, 1, 1, 1, 1, 1, 1],
      },
    }),
    8 * LAYER + 6 * 128 * 2,
  ],
  [
    'an indexer in some layers',
    novel({
      num_hidden_layers: 2,
      index_head_dim: 128,
      layer_types: ['full_attention', 'indexed_attention'],
    }),
    2 * LAYER + 128 * 2,
  ],
  [
    "layers that read another's cache and keep their own indexer",
    novel({ kv_source_layers: [0, 0, 0, 3, 3, 5, 5, 5], index_head_dim: 128 }),
    3 * LAYER + 8 * 128 * 2,
  ],
  [
    'heads in a config of the attention',
    novel({ num_key_value_heads: null, attn_config: { kv_n_heads: 1 } }),
    4 * LAYER,
  ],
  [
    'blocks that lost their attention',
    novel({
      num_hidden_layers: 2,
      block_configs: [{ attention: { no_op: true } }, { attention: { n_heads_in_group: 2 } }],
    }),
    2 * LAYER,
  ],
])('KV bytes per token: %s', (_, config, bytes) => {
  expect(planOf(config).kvBytesPerToken).toBe(bytes);
});

test('an encoder-decoder also caches its input', () => {
  expect(planOf(T5, { context: 100 }).requestBytes).toBe(12288 * 200);
  const whisper = {
    model_type: 'whisper',
    d_model: 384,
    decoder_layers: 4,
    max_source_positions: 1500,
    max_target_positions: 448,
  };
  expect(planOf(whisper).requestBytes).toBe(2 * 4 * 384 * 2 * (448 + 1500));
});

const [F, S] = ['full_attention', 'sliding_attention'];

test.each([
  ['a list', { layer_types: [S, S, S, F, S, S, F, F] }, 5],
  ['a period', { sliding_window_pattern: 4 }, 6],
  ['letters', { sliding_window_pattern: 'LG' }, 4],
  ['flags', { hybrid_layer_pattern: [0, 1, 1, 1, 1, 1, 1, 1] }, 7],
  ['a first layer', { use_sliding_window: true, max_window_layers: 6 }, 2],
  ['chunks', { sliding_window: null, attention_chunk_size: 100, no_rope_layers: [] }, 6],
  ["its family's habit", { model_type: 'mistral' }, 8],
  ['nothing, since it is turned off', { use_sliding_window: false, max_window_layers: 0 }, 0],
])('the layers with a sliding window are told by %s', (_, changes, count) => {
  const config = novel({ sliding_window: 100, ...changes });
  const { requestBytes, notes } = planOf(config, { context: 1000 });
  expect(requestBytes).toBe(LAYER * (count * 100 + (8 - count) * 1000));
  expect(/keep only a sliding window/.test(notes.join())).toBe(count > 0);
  expect(planOf(config, { context: 50 }).requestBytes).toBe(LAYER * 8 * 50);
});

test.each([
  ['ratios', { compress_ratios: [0, 4, 128, 0] }],
  [
    'types',
    {
      layer_types: [S, 'compressed_sparse_attention', 'heavily_compressed_attention'],
      compress_rates: { compressed_sparse_attention: 4, heavily_compressed_attention: 128 },
    },
  ],
])('compressed layers that are told by %s keep a window and a share of the rest', (_, changes) => {
  const sizes = { num_hidden_layers: 3, num_key_value_heads: 1, head_dim: 512 };
  const config = novel({ ...sizes, sliding_window: 128, index_head_dim: 128, ...changes });
  const { requestBytes, notes } = planOf(config, { context: 4096, activations: 1 });
  const [windows, light, heavy] = [3 * 128 * 2 * 512, 1024 * (512 + 128), 32 * 512];
  expect(requestBytes).toBe(2 * (windows + light + heavy) + 1);
  expect(notes).toEqual([expect.stringMatching(/is compressed.*not counted/)]);
});

const MAMBA = { mamba_d_state: 16, mamba_d_conv: 4, mamba_expand: 2 };
const MAMBA_STATE = 1024 * (16 + 4) * 4;
const DELTA = {
  linear_num_key_heads: 2,
  linear_num_value_heads: 4,
  linear_key_head_dim: 32,
  linear_value_head_dim: 32,
};

test.each([
  ['an interval', { ...DELTA, full_attention_interval: 4 }, 2, 6 * (4096 + 256 * 4) * 4],
  [
    'a period and an offset',
    { ...MAMBA, attn_layer_period: 8, attn_layer_offset: 4 },
    1,
    7 * MAMBA_STATE,
  ],
  ['letters', { ...MAMBA, hybrid_override_pattern: 'M-M*E-M*' }, 2, 3 * MAMBA_STATE],
  ['indices', { conv_L_cache: 3, full_attn_idxs: [2, 5, 7] }, 3, 5 * 3 * 512 * 4],
  [
    'a list that overrules the name',
    { ...MAMBA, model_type: 'novel_mamba', layer_types: ['mamba', 'attention'] },
    4,
    4 * MAMBA_STATE,
  ],
  ['both in every layer', MAMBA, 8, 8 * MAMBA_STATE],
  ['no attention', { ...MAMBA, num_attention_heads: null }, 0, 8 * MAMBA_STATE],
])('a recurrent state is counted, with %s', (_, changes, attending, stateBytes) => {
  expect(planOf(novel(changes), { context: 10 })).toMatchObject({
    kvBytesPerToken: attending * LAYER,
    requestBytes: attending * LAYER * 10 + stateBytes,
  });
});

test.each([
  [{ kv_compression_ratio: 4 }, /not understood: kv_compression_ratio\./],
  [{ layer_types: ['folded_attention'] }, /counted as full attention: 'folded_attention'/],
  [{ talker_config: { text_config: NOVEL } }, /is counted, not that of talker_config/],
  [{ sliding_window: 100 }, /does not say which layers have its sliding window of 100/],
  [{ attn_type_list: [0, 0, 0, 1, 0, 0, 0, 1] }, /6 layers keep a recurrent state.*not counted/],
  [
    { model_type: 'llama', num_hidden_layers: undefined },
    /defaults of llama: num_hidden_layers 32/,
  ],
  [{ num_key_value_heads: null, architectures: ['NovelModel'] }, /shows no decoder/],
])('what is assumed of %j is noted', (changes, pattern) => {
  expect(planOf(novel(changes)).notes[0]).toMatch(pattern);
});

test('a config that is understood has no note about its cache', () => {
  const config = novel({ use_cache: true, attention_bias: true, sliding_window: null });
  expect(planOf(config, { activations: 1 }).notes).toEqual([]);
});

describe('a cache that cannot be sized is never guessed', () => {
  test.each([
    ['no layer count', novel({ num_hidden_layers: undefined }), /has no num_hidden_layers/],
    ['an uneven head size', llama({ hidden_size: 100 }), /32 heads do not divide 100/],
  ])('%s', (_, config, pattern) => {
    const plan = planOf(config);
    expect(plan).toMatchObject({ fits: null, kvBytesPerToken: null, maxRequests: null });
    expect(plan.weightBytes).toBe(16);
    expect(plan.variables).not.toHaveProperty('VRAMPOOL_RESERVE');
    expect(plan.notes[0]).toMatch(pattern);
  });

  test('no config, until the size is given', () => {
    const path = folder(weights);
    expect(planMemory(path, MACHINE).notes[0]).toMatch(/no config.json.*kvBytesPerToken/);
    const plan = planMemory(path, { ...MACHINE, kvBytesPerToken: '1KiB', context: 10 });
    expect(plan).toMatchObject({ fits: true, requestBytes: 10240 });
    expect(plan.notes.join()).not.toMatch(/config.json/);
  });
});

const text = JSON.stringify(llama({ note: 'a "NaN" \\ [[' }), null, 2);

test.each([
  ['a BOM and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`],
  ['UTF-16', Buffer.from(`\ufeff${text}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ["Python's infinities", text.replace('{', '{"limits": [NaN, -Infinity, Infinity],')],
  ['numbers in quotes or with a point', text.replace('4096', '"4096"').replace(' 8,', ' 8.0,')],
  ['another letter case', llama({ model_type: 'LLaMA' })],
])('reads a config with %s', (_, content) => {
  expect(planOf(content).kvBytesPerToken).toBe(131072);
});

test.each([
  ['is cut short', text.slice(0, 50), /config.json holds damaged or incomplete JSON/],
  ['is in Latin-1', Buffer.from('{"a": "é"}', 'latin1'), /config.json is not UTF-8/],
  ['is in unmarked UTF-16', Buffer.from(text, 'utf16le'), /without a byte order mark/],
  ['has a null width', llama({ hidden_size: null }), /gives hidden_size as null, NaN/],
  ['has NaN for its width', text.replace('4096', 'NaN'), /gives hidden_size as null, NaN/],
  ['has a word for its width', llama({ hidden_size: 'wide' }), /gives hidden_size as 'wide'/],
  ['has true for its width', llama({ hidden_size: true }), /gives hidden_size as true/],
  ['has an object for its width', llama({ hidden_size: {} }), /gives hidden_size as an object/],
  ['is a list', [], /must hold a JSON object/],
  ['has 0 heads', llama({ num_attention_heads: 0 }), /gives num_attention_heads as 0/],
  ['has a word for a number', llama({ num_key_value_heads: 'few' }), /as 'few'/],
])('refuses a config that %s', (_, content, pattern) => {
  expect(() => planOf(content)).toThrow(refusal(pattern));
});
