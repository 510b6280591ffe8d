// `npm run gpu-kit`: builds the GPU kit and packs it into one archive.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { PEER_FOLDERS } = require('../bench/peers');
const steps = require('../build/steps');
const { Failure, capture, jobs, main, root } = require('../build/tools');
const { compileTypeScript } = require('../build/typescript');
const { narrowToCard } = require('./one-card');

const NAME = 'vrampool-gpu-kit';
const OPTIONS = {
  node: { type: 'boolean' },
  runtimes: { type: 'boolean' },
  card: { type: 'string' },
  'onnx-packages': { type: 'string' },
  peers: { type: 'boolean' },
};
const DEFAULT_CARD = '9.0';
const LLAMA_CUDA = 'node_modules/@node-llama-cpp/linux-x64-cuda';
const LLAMA_BINARIES = `${LLAMA_CUDA}/bins/linux-x64-cuda`;
/** Types, source maps, llama.cpp's sources, and CPU builds other than the one that runs anywhere. */
const LEFT_OUT = /\.(d\.[cm]?ts|map|bundle)$|\/libggml-cpu-(?!x64\.so$)/;
const programs = path.join(steps.buildFolder, 'gpu-kit', 'bin');
const SYSTEM_LIBRARY = /^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s))\.so\.\d+$/;

/** The oldest glibc that runs every program. Refuses one that needs any other library. */
function requiredGlibc() {
  const minors = fs.readdirSync(programs).flatMap((name) => {
    const text = capture('readelf', ['--dynamic', '--version-info', path.join(programs, name)]);
    for (const [, library] of text.matchAll(/\(NEEDED\).*\[(.*)\]/g)) {
      if (!SYSTEM_LIBRARY.test(library)) {
        throw new Failure(`The kit's ${name} needs ${library}. Install its static build.`);
      }
    }
    return [...text.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor));
  });
  return `2.${Math.max(...minors)}`;
}

function version({ runtimes, card = DEFAULT_CARD }) {
  const git = spawnSync('git', ['describe', '--always', '--dirty'], { cwd: root });
  const commit = git.status === 0 ? ` (${String(git.stdout).trim()})` : '';
  const { version } = require('../../package.json');
  const llama = runtimes ? `, with llama.cpp for compute capability ${card}` : '';
  return `vrampool ${version}${commit} for Linux ${process.arch}, glibc ${requiredGlibc()} or later${llama}`;
}

/** The folders of node-llama-cpp, of what it depends on, and of its build for CUDA 13. */
function llamaPackages() {
  const { packages } = require('../../test/packages/package-lock.json');
  const found = new Set(['node_modules/node-llama-cpp']);
  for (const folder of found) {
    for (const name of Object.keys(packages[folder].dependencies ?? {})) {
      // A nested copy travels with its parent, but what it depends on may not.
      let parent = `${folder}/`;
      while (!packages[`${parent}node_modules/${name}`] && parent !== '') {
        parent = parent.slice(0, parent.lastIndexOf('node_modules/'));
      }
      found.add(`${parent}node_modules/${name}`);
    }
  }
  return [...found, LLAMA_CUDA].filter((folder) => !folder.includes('/node_modules/'));
}

/** Node, and the package with what its programs need, as pairs of a name in the kit and a path. */
function nodeParts({ runtimes, 'onnx-packages': onnx }) {
  const { packages } = require('../../package-lock.json');
  const names = [
    ...['package.json', 'dist', 'build/Release/vrampool.node'],
    ...Object.keys(packages).filter((name) => name !== '' && !packages[name].dev),
    ...['examples/kernel/main.js', 'examples/kernel/build.js', 'examples/kernel/scale.ptx'],
    'scripts/gpu-kit/turns.js',
    ...['models', 'clock.js', 'report/statistics.js'].map((name) => `scripts/bench/${name}`),
    path.relative(root, require('../../examples/kernel/build')),
    ...(runtimes ? ['runtimes', 'onnx', 'plan', 'support'].map((name) => `test/${name}`) : []),
    ...(runtimes ? llamaPackages().map((name) => `test/packages/${name}`) : []),
  ];
  return [
    ['package/node', process.execPath],
    ...names.map((name) => [`package/${name}`, path.join(root, name)]),
    ...(onnx ? [['package/onnx', path.resolve(onnx)]] : []),
  ];
}

function peerParts() {
  const own = ['torch.so', 'libc10.so', 'libc10_cuda.so', 'libstdc++.so.6', 'libgcc_s.so.1'];
  return [
    ...own.map((name) => [`peers/${name}`, path.join(PEER_FOLDERS.libraries, name)]),
    ['peers/libcudart.so.13', path.join(PEER_FOLDERS.genuineRuntime, 'libcudart.so.13')],
  ];
}

/** Writes the kit into `folder`, from the programs as they were last built. Gives its description. */
function stage(folder, options = {}) {
  const parts = [
    ['bin', programs],
    ['LICENSE', path.join(root, 'LICENSE')],
    ...['run.sh', 'train.py', 'kernels.ptx'].map((name) => [name, path.join(__dirname, name)]),
    ...(options.node ? nodeParts(options) : []),
    ...(options.peers ? peerParts() : []),
  ];
  const inKit = (name) => path.join(folder, NAME, name);
  const filter = (file) => !LEFT_OUT.test(file);
  for (const [name, source] of parts) {
    if (!fs.existsSync(source)) {
      throw new Failure(`${source} is missing. docs/gpu-kit.md says what each option needs.`);
    }
    fs.cpSync(source, inKit(name), {
      recursive: true,
      dereference: true,
      preserveTimestamps: true,
      filter,
    });
  }
  // Node keeps the dynamic symbols that addons need.
  if (options.node) capture('strip', [inKit('package/node')]);
  if (options.runtimes) {
    const library = inKit(`package/test/packages/${LLAMA_BINARIES}/libggml-cuda.so`);
    narrowToCard(library, Math.round(10 * (options.card ?? DEFAULT_CARD)));
    capture('strip', [library]);
  }
  const description = version(options);
  fs.writeFileSync(inKit('VERSION'), `${description}\n`);
  return description;
}

/** Packs the kit with the compressor that the archive's name asks for. Gives its description. */
function pack(archive, options) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), `${NAME}-`));
  try {
    const description = stage(folder, options);
    const compressor = archive.endsWith('.xz') ? `xz -T${jobs} --x86 --lzma2` : 'gzip -1';
    capture('tar', ['-I', compressor, '-cf', archive, '-C', folder, NAME]);
    return description;
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

function readOptions() {
  let options;
  try {
    options = parseArgs({ options: OPTIONS }).values;
  } catch (error) {
    throw new Failure(`${error.message}. The options are --${Object.keys(OPTIONS).join(', --')}.`);
  }
  if (!/^\d+\.\d$/.test(options.card ?? DEFAULT_CARD)) {
    throw new Failure(`--card takes a compute capability, such as 9.0, and not "${options.card}".`);
  }
  const runtimes = ['runtimes', 'card', 'onnx-packages'].some((name) => name in options);
  return { ...options, runtimes, node: options.node || runtimes };
}

function buildAndPack() {
  const options = readOptions();
  steps.installDependencies();
  steps.installGoogleTest();
  if (!fs.existsSync(programs)) {
    throw new Failure('The GPU kit needs a static libstdc++. On Debian or Ubuntu, g++ has one.');
  }
  if (options.runtimes) steps.installRuntimes();
  if (options.node) compileTypeScript();
  steps.buildWithCMake(['gpu_kit', ...(options.node ? ['vrampool_addon'] : [])]);
  const file = `${NAME}.tar.${options.runtimes ? 'xz' : 'gz'}`;
  const archive = path.join(steps.buildFolder, file);
  const description = pack(archive, options);
  const size = (fs.statSync(archive).size / 2 ** 20).toFixed(1);
  console.log(`${path.relative(process.cwd(), archive)}: ${size} MiB, ${description}`);
  console.log(`On the GPU machine: tar -xf ${file} && ${NAME}/run.sh`);
}

if (require.main === module) main(buildAndPack);

module.exports = { pack, stage };
