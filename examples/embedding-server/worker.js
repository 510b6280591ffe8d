// One copy of the model. It answers each message, { method, args }, with { result } or { error }.
import { parentPort, workerData as settings } from 'node:worker_threads';
import { getPool } from 'vrampool';
import { attachOnnxRuntime } from 'vrampool/onnx';
import { loadEmbedder } from './embedder.js';

const pool = getPool();
// Each of a run's few large buffers can strand part of a page.
const headroom = 4 * pool.config.pageSize;
let embedder;
let bytesPerToken;

const tokensOf = ({ input_ids: ids }) => ids.size;
const budgetOf = (inputs) => Math.ceil(tokensOf(inputs) * bytesPerToken) + headroom;

const methods = {
  async load() {
    const sessionOptions = { intraOpNumThreads: settings.threads };
    embedder = await loadEmbedder(settings, attachOnnxRuntime({ sessionOptions }));
  },

  /** Runs the largest batch, and gives its budget. Shorter texts need no more for each token. */
  async warmUp() {
    const longest = 'a '.repeat(settings.maxTokens);
    const inputs = embedder.tokenize(Array(settings.maxBatch).fill(longest));
    bytesPerToken = (await pool.measure(() => embedder.embed(inputs))) / tokensOf(inputs);
    return budgetOf(inputs);
  },

  embed(texts, timeout) {
    const inputs = embedder.tokenize(texts);
    return pool.admit(budgetOf(inputs), () => embedder.embed(inputs), {
      timeout,
    });
  },
};

parentPort.on('message', async (request) => {
  if (request === 'stop') return parentPort.close();
  const { method, args } = request;
  try {
    parentPort.postMessage({ result: await methods[method](...args) });
  } catch ({ code, message }) {
    // ONNX Runtime passes on only the text of the pool's errors, which has the code in it.
    parentPort.postMessage({
      error: { code: code ?? /ERR_VRAMPOOL_\w+/.exec(message)?.[0], message },
    });
  }
});
