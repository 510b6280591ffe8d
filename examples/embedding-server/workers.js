// Starts the workers, and lends each to one request at a time, in order of arrival.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

async function call(worker, method, ...args) {
  worker.postMessage({ method, args });
  const [{ result, error }] = await once(worker, 'message');
  if (error) throw Object.assign(new Error(error.message), { code: error.code });
  return result;
}

const busy = (message) => Object.assign(new Error(message), { code: 'ERR_BUSY' });

export class Workers {
  #settings;
  #all = [];
  #idle = [];
  #waiting = new Set();

  constructor(settings) {
    this.#settings = settings;
  }

  /** Gives the budget of the largest batch. `onCrash` gets the error of a worker that dies. */
  async start(onCrash) {
    // One at a time, so that the model is downloaded once and each warm-up is measured alone.
    while (this.#all.length < this.#settings.workers) {
      const worker = new Worker(new URL('worker.js', import.meta.url), {
        workerData: this.#settings,
      });
      this.#all.push(worker.on('error', onCrash));
      await call(worker, 'load');
    }
    const budgets = [];
    for (const worker of this.#all) budgets.push(await call(worker, 'warmUp'));
    this.#idle = [...this.#all];
    return Math.max(...budgets);
  }

  /** The wait for a worker and the wait for memory share one deadline. */
  async embed(texts) {
    const deadline = performance.now() + this.#settings.timeoutMs;
    const worker = this.#idle.pop() ?? (await this.#waitForWorker());
    try {
      return await call(
        worker,
        'embed',
        texts,
        Math.max(0, Math.floor(deadline - performance.now())),
      );
    } finally {
      const [next] = this.#waiting;
      if (next) next(worker);
      else this.#idle.push(worker);
    }
  }

  /** Lets each worker end by itself: terminating one inside a run aborts onnxruntime-node. */
  stop() {
    for (const worker of this.#all) worker.postMessage('stop');
  }

  #waitForWorker() {
    const { maxQueue, timeoutMs } = this.#settings;
    if (this.#waiting.size >= maxQueue) throw busy(`${maxQueue} requests are waiting already.`);
    return new Promise((resolve, reject) => {
      const settle = (worker) => {
        clearTimeout(timer);
        this.#waiting.delete(settle);
        if (worker) resolve(worker);
        else reject(busy(`No worker became free in ${timeoutMs} ms.`));
      };
      const timer = setTimeout(settle, timeoutMs);
      this.#waiting.add(settle);
    });
  }
}
