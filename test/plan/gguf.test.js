const { join } = require('node:path');
const { planMemory } = require('../../dist/plan');
const { MACHINE, gguf, refusal, scratchFolders, uint } = require('./models');

const folder = scratchFolders();
const planOf = (content) => planMemory(folder({ 'model.gguf': content }), MACHINE);
const LLAMA = {
  'general.architecture': 'llama',
  'llama.block_count': 2,
  'llama.context_length': 2048n,
  'llama.embedding_length': 512,
  'llama.attention.head_count': 8,
  'llama.attention.head_count_kv': 2,
};
const TENSORS = {
  'token_embd.weight': ['Q4_K', 512, 100],
  'blk.0.attn_q.weight': ['Q8_0', 512, 3],
  'blk.1.attn_norm.weight': ['F32', 5],
};
const WEIGHT_BYTES = 200 * 144 + 48 * 34 + 20;

test.each([
  ['version 3', {}, {}],
  ['version 2', {}, { version: 2 }],
  ['a big-endian file', {}, { littleEndian: false }],
  ['another alignment', { 'general.alignment': 4096 }, {}],
  ['a vocabulary', { tokens: Array.from({ length: 50_000 }, String), nested: [[1], [2, 3]] }, {}],
])('reads %s', (_, metadata, options) => {
  expect(planOf(gguf({ ...metadata, ...LLAMA }, TENSORS, options))).toMatchObject({
    format: 'gguf',
    architecture: 'llama',
    weightBytes: WEIGHT_BYTES,
    loadedWeightBytes: WEIGHT_BYTES,
    dtype: 'fp16',
    kvBytesPerToken: 2 * 2 * 2 * 64 * 2,
    context: 2048,
    layers: 2,
  });
});

test.each([
  ['heads by layer', { 'llama.attention.head_count_kv': [4, 0] }, 4 * 128 * 2],
  [
    'key and value lengths',
    { 'llama.attention.key_length': 192, 'llama.attention.value_length': 128 },
    2 * 2 * 320 * 2,
  ],
  ['an encoder', { 'general.architecture': 'bert' }, 0],
  ['an unknown architecture', { 'general.architecture': 'mamba' }, null],
])('sizes the cache with %s', (_, metadata, bytes) => {
  expect(planOf(gguf({ ...LLAMA, ...metadata }, TENSORS)).kvBytesPerToken).toBe(bytes);
});

describe('a split model', () => {
  const split = (no) => ({ 'split.no': no, 'split.count': 3, 'split.tensors.count': 3 });
  const { 'token_embd.weight': embedding, ...layers } = TENSORS;
  const parts = {
    'm-00001-of-00003.gguf': gguf({ ...LLAMA, ...split(0) }, {}),
    'm-00002-of-00003.gguf': gguf(split(1), { embedding }),
    'm-00003-of-00003.gguf': gguf(split(2), layers),
  };

  test.each(['', ...Object.keys(parts)])('is whole when the path is "%s"', (name) => {
    const { weightBytes, files, kvBytesPerToken } = planMemory(join(folder(parts), name), MACHINE);
    expect([weightBytes, files.length, kvBytesPerToken]).toEqual([WEIGHT_BYTES, 3, 1024]);
  });

  test('is refused when a part is missing, renamed or of another model', () => {
    const [first, second] = Object.entries(parts);
    expect(() => planMemory(folder(Object.fromEntries([first, second])), MACHINE)).toThrow(
      refusal(/m-00003-of-00003.gguf does not exist/),
    );
    expect(() => planOf(second[1])).toThrow(refusal(/is one of 3 parts/));
    const mixed = { ...parts, 'm-00003-of-00003.gguf': second[1] };
    expect(() => planMemory(folder(mixed), MACHINE)).toThrow(refusal(/hold 2 tensors, not 3/));
  });
});

const raw = (type, ...parts) => gguf({ key: { type, bytes: Buffer.concat(parts) } }, TENSORS);
const counts = (tensors, keys) =>
  Buffer.concat([Buffer.from('GGUF'), uint(4, 3), uint(8, tensors), uint(8, keys)]);
const kvHeads = (value) => gguf({ ...LLAMA, 'llama.attention.head_count_kv': value }, TENSORS);

test.each([
  ['another format', 'GGML and so on', /not a GGUF file/],
  ['another version', gguf(LLAMA, TENSORS, { version: 1 }), /GGUF version 1/],
  ['a header cut short', counts(5, 0), /is truncated/],
  ['too many tensors', counts(2 ** 60, 0), /tensors, over the limit of 100000/],
  ['too many keys', counts(0, 100_001), /metadata keys, over the limit/],
  ['a huge string', raw(8, uint(8, 2 ** 40)), /header over the limit of 128 MiB/],
  ['a huge array', raw(9, uint(4, 8), uint(8, 2 ** 40)), /header over the limit/],
  ['deep arrays', gguf({ key: [[[[[[[[[1]]]]]]]]] }, TENSORS), /deeper than the limit of 8/],
  ['an unknown value type', raw(13), /unknown type 13/],
  ['an unknown tensor type', gguf(LLAMA, { a: [99, 4] }), /'a' in the unknown ggml type 99/],
  ['part of a block', gguf(LLAMA, { a: ['Q8_0', 33] }), /not whole blocks/],
  ['an alignment of 0', gguf({ 'general.alignment': 0 }, TENSORS), /not a power of two/],
  ['a negative head count', kvHeads({ type: 5, bytes: uint(4, 2 ** 32 - 1) }), /head_count_kv as/],
  ['heads for too few layers', kvHeads([4]), /head_count_kv for each of its 2 layers/],
  ['too many layers', gguf({ ...LLAMA, 'llama.block_count': 2 ** 30 }, TENSORS), /limit of 4096/],
])('refuses %s', (_, content, pattern) => {
  expect(() => planOf(content)).toThrow(refusal(pattern));
});
