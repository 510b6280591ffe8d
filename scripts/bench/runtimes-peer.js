// llama.cpp's llama-server on loopback, as a router that keeps one model loaded.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { createServer } = require('node:net');
const { setTimeout: pause } = require('node:timers/promises');

const HOST = '127.0.0.1';

async function freePort() {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Serves the models in `folder`, each under the name of its file. */
async function startPeer(program, folder, contextSize) {
  const port = await freePort();
  const router = ['--models-dir', folder, '--models-max', 1, '--host', HOST, '--port', port];
  const model = ['--threads', 1, '--ctx-size', contextSize, '--parallel', 1, '--offline'];
  const child = spawn(program, [...router, ...model].map(String), { stdio: 'ignore' });
  const stop = () => child.kill();
  process.on('exit', stop);
  await once(child, 'spawn');
  const url = `http://${HOST}:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => {}))?.ok) {
    if (child.exitCode !== null) throw new Error(`${program} ended with ${child.exitCode}.`);
    await pause(50);
  }
  return {
    /** The milliseconds until the first token that follows `prompt`, which is a list of tokens. */
    async firstToken(name, prompt) {
      const body = JSON.stringify({ model: name, prompt, n_predict: 1, temperature: 0 });
      const start = performance.now();
      const response = await fetch(`${url}/completion`, { method: 'POST', body });
      const text = await response.text();
      if (!response.ok) throw new Error(`${program} answered: ${text}`);
      return performance.now() - start;
    },
    stop,
  };
}

module.exports = { startPeer };
