// Starts `vrampool run`, and talks to the command through its standard input and output.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { createInterface } = require('node:readline');
const { ROOT, callSource, cleanEnv } = require('../support/child');

const MAIN = path.join(ROOT, 'dist/tools/cli/main.js');
const running = new Set();
const folders = [];

afterEach(async () => {
  for (const { child, ended } of running) {
    process.kill(-child.pid, 'SIGKILL');
    await ended;
  }
  for (const folder of folders.splice(0)) fs.rmSync(folder, { recursive: true });
});

function scratchFolder(name = 'vrampool-run-test-') {
  folders.push(fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), name))));
  return folders.at(-1);
}

/** The command that calls `fn(vrampool, ...args)`. */
const nodeCalling = (fn, ...args) => [process.execPath, '-e', callSource(fn, args)];

/** Starts a program in a process group of its own, away from the checkout. */
function start([program, ...args], { env, cwd = os.tmpdir() } = {}) {
  const options = { cwd, env: cleanEnv({ VRAMPOOL_BACKEND: 'host', ...env }), detached: true };
  const child = spawn(program, args, options);
  const output = { stdout: '', stderr: '' };
  const lines = {};
  for (const name of Object.keys(output)) {
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
    lines[name] = createInterface(child[name])[Symbol.asyncIterator]();
  }
  const started = {
    child,
    nextLine: async (name = 'stdout') => (await lines[name].next()).value,
    ended: once(child, 'close').then(([status, signal]) => {
      running.delete(started);
      return { status, signal, ...output };
    }),
  };
  running.add(started);
  return started;
}

function startRun(flags, command, { launcher = [], main = MAIN, ...options } = {}) {
  return start([...launcher, process.execPath, main, 'run', ...flags, '--', ...command], options);
}

const run = (...args) => startRun(...args).ended;

/** The files of the run whose command had this `VRAMPOOL_GROUP`. */
const filesOf = (group) => fs.readdirSync('/dev/shm').filter((name) => name.endsWith(group));

module.exports = { MAIN, filesOf, nodeCalling, run, scratchFolder, start, startRun };
