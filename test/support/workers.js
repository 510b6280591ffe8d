const { once } = require('node:events');
const { Worker } = require('node:worker_threads');
const { callSource } = require('./child');

/**
 * Runs `fn(vrampool, ...args)` in a worker thread, as `runScript` does in a process. Inside it,
 * `send(value)` posts a message, and `await received()` waits for one.
 */
function startWorker(fn, ...args) {
  const source = `
    const { parentPort } = require('node:worker_threads');
    const send = (value) => parentPort.postMessage(value);
    const received = () => new Promise((resolve) => parentPort.once('message', resolve));
    ${callSource(fn, args)}`;
  const worker = new Worker(source, { eval: true });
  worker.exited = new Promise((resolve) => worker.on('exit', resolve));
  worker.next = async () => (await once(worker, 'message'))[0];
  return worker;
}

module.exports = { startWorker };
