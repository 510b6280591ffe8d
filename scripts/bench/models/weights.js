// Models that are nothing but their weights.
const { defineModel } = require('./product');

const MiB = 2 ** 20;
const GiB = 2 ** 30;

// A decoder of TinyLlama's shape, with 16-bit weights.
const [WIDTH, KEY_VALUE, FEED_FORWARD, VOCABULARY] = [2048, 256, 5632, 32_000];
const bytesOf = (rows) => rows * WIDTH * 2;
const ATTENTION = [1, WIDTH, KEY_VALUE, KEY_VALUE, WIDTH];
const LAYER = [...ATTENTION, 1, FEED_FORWARD, FEED_FORWARD, FEED_FORWARD].map(bytesOf);

/** An embedding and as many layers as make `total` bytes, in tensors of 4 KiB to 125 MiB. */
function tensorsOf(total) {
  const sizes = [];
  for (let left = total; left > 0; left -= sizes.at(-1)) {
    const next = left === total ? bytesOf(VOCABULARY) : LAYER[(sizes.length - 1) % LAYER.length];
    sizes.push(Math.min(next, left));
  }
  return sizes;
}

const defineWeights = (pool, name, sizes) =>
  defineModel(name, { pool, load: () => sizes.map((size) => pool.alloc(size)) });

module.exports = { GiB, MiB, defineWeights, tensorsOf };
