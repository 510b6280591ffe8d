const { planMemory } = require('../../dist/plan');
const { LLAMA_8B_CONFIG, MACHINE, refusal, safetensors, scratchFolders } = require('./models');

const folder = scratchFolders();
const weights = { 'model.safetensors': safetensors({ a: ['F16', 8] }) };
const planOf = (config, options) =>
  planMemory(folder({ ...weights, 'config.json': config }), { ...MACHINE, ...options });
const llama = (changes) => ({ ...LLAMA_8B_CONFIG, ...changes });
const FALCON = { model_type: 'falcon', hidden_size: 8192, num_hidden_layers: 60, n_head: 128 };
const T5 = { model_type: 't5', d_model: 512, d_kv: 64, num_heads: 8, num_layers: 6 };

// Each figure is keys and values x layers x heads x head size x 2 bytes.
test.each([
  ['grouped queries', llama(), 2 * 32 * 8 * 128 * 2],
  ['no grouping', llama({ num_key_value_heads: null }), 2 * 32 * 32 * 128 * 2],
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

test('a sliding window is noted where it is in use', () => {
  const notes = (changes) => planOf(llama({ sliding_window: 512, ...changes })).notes.join();
  expect(notes()).toMatch(/sliding window of 512/);
  expect(notes({ use_sliding_window: false })).not.toMatch(/sliding/);
});

describe('a cache that cannot be sized is never guessed', () => {
  test.each([
    ['a hybrid with the usual keys', llama({ model_type: 'jamba' }), /'jamba' is unknown/],
    ["an object's own property", llama({ model_type: 'constructor' }), /is unknown/],
    ['no model type', llama({ model_type: undefined }), /has no model_type/],
    ['no layer count', llama({ num_hidden_layers: undefined }), /has no num_hidden_layers/],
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
  ['is a list', [], /must hold a JSON object/],
  ['has 0 heads', llama({ num_attention_heads: 0 }), /gives num_attention_heads as 0/],
  ['has a word for a number', llama({ num_key_value_heads: 'few' }), /as 'few'/],
])('refuses a config that %s', (_, content, pattern) => {
  expect(() => planOf(content)).toThrow(refusal(pattern));
});
