// Turns a request log into the allocations of a server that batches continuously on one card.

/** Decoders with grouped-query attention. A `tied` one uses its embeddings as its output layer. */
const MODELS = {
  '1B': { layers: 16, hidden: 2048, keyValue: 512, mlp: 8192, vocabulary: 128256, tied: true },
  '1.5B': { layers: 28, hidden: 1536, keyValue: 256, mlp: 8960, vocabulary: 151936, tied: true },
  '8B': { layers: 32, hidden: 4096, keyValue: 1024, mlp: 14336, vocabulary: 128256 },
  '14B': { layers: 48, hidden: 5120, keyValue: 1024, mlp: 13824, vocabulary: 152064 },
};
const ELEMENT_BYTES = 2;
const LOGIT_BYTES = 4;

/** A request is admitted only if its cache, at its final length, fits within `cacheTokens`. */
const CARDS = [
  { gibibytes: 4, model: MODELS['1B'], contextTokens: 16384, cacheTokens: 32768 },
  { gibibytes: 8, model: MODELS['1.5B'], contextTokens: 32768, cacheTokens: 131072 },
  { gibibytes: 24, model: MODELS['8B'], contextTokens: 16384, cacheTokens: 49152 },
  { gibibytes: 48, model: MODELS['14B'], contextTokens: 32768, cacheTokens: 73728 },
  { gibibytes: 80, model: MODELS['8B'], contextTokens: 131072, cacheTokens: 327680 },
];

const SERVER = {
  requests: 400,
  batch: 128,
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
  #model;
  #layersPerTensor;

  constructor(trace, model, layout) {
    this.#trace = trace;
    this.#model = model;
    this.#layersPerTensor = layout === 'per-layer' ? 1 : this.#model.layers;
  }

  #matrix(rows, columns) {
    return this.#trace.alloc(rows * columns * ELEMENT_BYTES);
  }

  #cacheTensor(tokens) {
    return this.#matrix(tokens, this.#layersPerTensor * 2 * this.#model.keyValue);
  }

  #sample(rows, hidden) {
    this.#trace.free(this.#trace.alloc(rows * this.#model.vocabulary * LOGIT_BYTES), hidden);
  }

  loadWeights() {
    const { layers, hidden, keyValue, mlp, vocabulary, tied } = this.#model;
    this.#matrix(vocabulary, hidden);
    for (let layer = 0; layer < layers; layer++) {
      for (const rows of [1, hidden, keyValue, keyValue, hidden, 1, mlp, mlp, mlp]) {
        this.#matrix(rows, hidden);
      }
    }
    this.#matrix(1, hidden);
    if (!tied) this.#matrix(vocabulary, hidden);
  }

  /** Runs the prompt through fused kernels, and gives the cache that it leaves. */
  prefill(tokens) {
    const cache = { tokens: tokens + SERVER.growthTokens, tensors: [] };
    let hidden = this.#matrix(tokens, this.#model.hidden);
    for (let layer = 0; layer < this.#model.layers; layer++) {
      const queriesKeysValues = this.#matrix(tokens, this.#model.hidden + 2 * this.#model.keyValue);
      if (layer % this.#layersPerTensor === 0) cache.tensors.push(this.#cacheTensor(cache.tokens));
      const attended = this.#matrix(tokens, this.#model.hidden);
      this.#trace.free(queriesKeysValues, hidden);
      const gateAndUp = this.#matrix(tokens, 2 * this.#model.mlp);
      hidden = this.#matrix(tokens, this.#model.hidden);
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
    this.#sample(batch, this.#matrix(batch, this.#model.hidden));
  }

  release(cache) {
    this.#trace.free(...cache.tensors);
  }
}

const servedOn = (card, log) =>
  log.filter((r) => r.promptTokens > 0 && r.promptTokens + r.outputTokens <= card.contextTokens);

/** The cards that can serve some of the log. Throws if there is none. */
function cardsFor(log) {
  const cards = CARDS.filter((card) => servedOn(card, log).length > 0);
  if (cards.length > 0) return cards;
  const most = CARDS.at(-1).contextTokens;
  throw new Error(`a request log has no request with a prompt and at most ${most} tokens`);
}

function schedule(log, card) {
  const served = servedOn(card, log).slice(0, SERVER.requests);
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

/** Gives CSV, for one of cardsFor(log) and of CACHE_LAYOUTS. The weights stay live at the end. */
function servingTrace(log, card, layout) {
  const trace = new TraceWriter();
  const engine = new Engine(trace, card.model, layout);
  const waiting = schedule(log, card);
  const running = new Set();
  let now = 0;
  let unclaimed = card.cacheTokens;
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

module.exports = { CACHE_LAYOUTS, CARDS, SERVER, cardsFor, servingTrace };
