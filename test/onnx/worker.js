const { once } = require('node:events');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

/** Starts a worker that attaches, runs a batch of 16, and stays alive with its session. */
async function startWorker() {
  const worker = new Worker(__filename);
  const [digest] = await once(worker, 'message');
  return { worker, digest };
}

if (!isMainThread) {
  const { attachOnnxRuntime, open, run } = require('./kit');
  open(attachOnnxRuntime()).then(async (session) => {
    parentPort.on('message', () => session.release());
    parentPort.postMessage(await run(session, 16));
  });
}

module.exports = { startWorker };
