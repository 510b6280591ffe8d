// A user's project in a temporary folder, with a built checkout installed in it as `vrampool`.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { encoderModel } = require('../onnx/model');
const { writeLlama } = require('../runtimes/gguf');
const { ROOT, runNode } = require('../support/child');

const RELEASED = path.join(__dirname, 'released');
/** Each prints facts, which `released/NAME.txt` holds as the release printed them. */
const PROGRAMS = [
  'exports',
  'declarations',
  'settings',
  'results',
  'commands',
  'models',
  'groups',
  'runtimes',
];
/** Each writes these files, which `released/` holds as a release wrote them. */
const WORKLOADS = { workload: ['trace.csv', 'snapshot.json'], turns: ['turns.csv'] };
const PACKAGES = ['@types', 'node-api-headers', 'onnxruntime-node', 'prom-client', 'typescript'];
const LLAMA = 'node_modules/node-llama-cpp';

function createProject(checkout) {
  const standin = path.join(checkout, 'build/standin');
  assert.ok(fs.existsSync(`${standin}/libcuda.so.1`), `Build the target standin in ${checkout}.`);
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-compat-'));
  const file = (name) => path.join(folder, name);
  fs.cpSync(__dirname, folder, { recursive: true });
  fs.mkdirSync(file('node_modules'));
  fs.symlinkSync(checkout, file('node_modules/vrampool'));
  for (const name of PACKAGES) {
    fs.symlinkSync(path.join(ROOT, 'node_modules', name), file(`node_modules/${name}`));
  }
  fs.symlinkSync(path.join(ROOT, 'test/packages', LLAMA), file(LLAMA));
  fs.mkdirSync(file('files'));
  fs.writeFileSync(file('files/embedder.onnx'), encoderModel({ width: 256 }));
  writeLlama(file('files/chat.gguf'), { width: 128, layers: 1 });
  const env = { LD_LIBRARY_PATH: standin, ORT_DISABLE_TELEMETRY: '1' };
  return {
    folder,
    read: (name) => fs.readFileSync(file(name), 'utf8'),
    remove: () => fs.rmSync(folder, { recursive: true }),
    /** Runs `node ...args` to a successful end, and gives what it printed. */
    async node(...args) {
      const { status, stdout, stderr } = await runNode(args, { cwd: folder, env });
      assert.equal(status, 0, `${args.join(' ')} failed:\n${stdout.slice(-4000)}${stderr}`);
      return stdout;
    },
  };
}

module.exports = { PROGRAMS, RELEASED, WORKLOADS, createProject };
