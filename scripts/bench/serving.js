// Turns a request log into the allocations of a server that batches continuously on an 80 GiB card.

/** An 8B decoder with grouped-query attention, in 16-bit floats. */
const MODEL = { layers: 32, hidden: 4096, keyValue: 1024, mlp: 14336, vocabulary: 128256 };
const ELEMENT_BYTES = 2;
const LOGIT_BYTES = 4;
const LAYER_CACHE_BYTES_PER_TOKEN = 2 * MODEL.keyValue * ELEMENT_BYTES;

const SERVER = {
  requests: 400,
  contextTokens: 131072,
  batch: 128,
  /** 40 GiB. A request is admitted only if its cache fits at its final length. */
  cacheTokens: 327680,
  growthTokens: 128,
  prefillMsPerToken: 0.05,
  decodeStepMs: 20,
  /** Logs come from fleets of unknown size, so arrivals are scaled to load one card this much. */
  prefillShare: 0.5,
};

const CACHE_LAYOUTS = ['one-tensor', 'per-layer'];

class TraceWriter {
  #lines = ['op,id,bytes,stream'];
  #nextId = 0;

  alloc(bytes) {
    this.#lines.push(`alloc,${this.#nextId},${bytes},0`);
    return this.#nextId++;
  }

  free(...ids) {
    for (const id of ids) this.#lines.push(`free,${id},,`);
  }

  toString() {
    return `${this.#lines.join('\n')}\n`;
  }
}

class Engine {
  #trace;
  #layersPerTensor;

  constructor(trace, layout) {
    this.#trace = trace;
    this.#layersPerTensor = layout === 'per-layer' ? 1 : MODEL.layers;
  }

  #matrix(rows, columns) {
    return this.#trace.alloc(rows * columns * ELEMENT_BYTES);
  }

  #cacheTensor(tokens) {
    return this.#trace.alloc(tokens * this.#layersPerTensor * LAYER_CACHE_BYTES_PER_TOKEN);
  }

  #sample(rows, hidden) {
    this.#trace.free(this.#trace.alloc(rows * MODEL.vocabulary * LOGIT_BYTES), hidden);
  }

  loadWeights() {
    const { layers, hidden, keyValue, mlp, vocabulary } = MODEL;
    this.#matrix(vocabulary, hidden);
    for (let layer = 0; layer < layers; layer++) {
      for (const rows of [1, hidden, keyValue, keyValue, hidden, 1, mlp, mlp, mlp]) {
        this.#matrix(rows, hidden);
      }
    }
    this.#matrix(1, hidden);
    this.#matrix(vocabulary, hidden);
  }

  /** Runs the prompt through fused kernels, and gives the cache that it leaves. */
  prefill(tokens) {
    const cache = { tokens: tokens + SERVER.growthTokens, tensors: [] };
    let hidden = this.#matrix(tokens, MODEL.hidden);
    for (let layer = 0; layer < MODEL.layers; layer++) {
      const queriesKeysValues = this.#matrix(tokens, MODEL.hidden + 2 * MODEL.keyValue);
      if (layer % this.#layersPerTensor === 0) cache.tensors.push(this.#cacheTensor(cache.tokens));
      const attended = this.#matrix(tokens, MODEL.hidden);
      this.#trace.free(queriesKeysValues, hidden);
      const gateAndUp = this.#matrix(tokens, 2 * MODEL.mlp);
      hidden = this.#matrix(tokens, MODEL.hidden);
      this.#trace.free(gateAndUp, attended);
    }
    this.#sample(1, hidden);
    return cache;
  }

  /** A tensor grows by copying, so the old one lives until the new one exists. */
  grow(cache) {
    cache.tokens += SERVER.growthTokens;
    cache.tensors = cache.tensors.map((old) => {
      const grown = this.#cacheTensor(cache.tokens);
      this.#trace.free(old);
      return grown;
    });
  }

  decode(batch) {
    this.#sample(batch, this.#matrix(batch, MODEL.hidden));
  }

  release(cache) {
    this.#trace.free(...cache.tensors);
  }
}

function schedule(log) {
  const served = log
    .filter((r) => r.promptTokens > 0 && r.promptTokens + r.outputTokens <= SERVER.contextTokens)
    .slice(0, SERVER.requests);
  if (served.length === 0) {
    throw new Error(
      `a request log has no request with a prompt and at most ${SERVER.contextTokens} tokens`,
    );
  }
  const prefillMs = served.reduce((sum, r) => sum + r.promptTokens, 0) * SERVER.prefillMsPerToken;
  const start = served[0].arrivalMs;
  const span = served.at(-1).arrivalMs - start;
  const scale = span > 0 ? prefillMs / SERVER.prefillShare / span : 0;
  return served.map((r) => ({
    arrivalMs: (r.arrivalMs - start) * scale,
    tokens: r.promptTokens,
    finalTokens: r.promptTokens + r.outputTokens,
    claim: r.promptTokens + r.outputTokens + SERVER.growthTokens,
  }));
}

/** Gives the trace as CSV. `layout` is one of CACHE_LAYOUTS. The weights stay live at the end. */
function servingTrace(log, layout) {
  const trace = new TraceWriter();
  const engine = new Engine(trace, layout);
  const waiting = schedule(log);
  const running = new Set();
  let now = 0;
  let unclaimed = SERVER.cacheTokens;
  const admits = (r) => r.arrivalMs <= now && running.size < SERVER.batch && r.claim <= unclaimed;

  engine.loadWeights();
  while (waiting.length > 0 || running.size > 0) {
    if (running.size === 0) now = Math.max(now, waiting[0].arrivalMs);
    while (waiting.length > 0 && admits(waiting[0])) {
      const request = waiting.shift();
      running.add({ ...request, cache: engine.prefill(request.tokens) });
      unclaimed -= request.claim;
      now += request.tokens * SERVER.prefillMsPerToken;
    }
    for (const { tokens, cache } of running) if (tokens === cache.tokens) engine.grow(cache);
    engine.decode(running.size);
    now += SERVER.decodeStepMs;
    for (const request of running) {
      if (++request.tokens < request.finalTokens) continue;
      engine.release(request.cache);
      running.delete(request);
      unclaimed += request.claim;
    }
  }
  return trace.toString();
}

module.exports = { CACHE_LAYOUTS, MODEL, SERVER, servingTrace };
