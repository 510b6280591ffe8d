// What the doctor says of a runtime's CUDA build, on stand-ins for several drivers and cards.
const fs = require('node:fs');
const os = require('node:os');
const { join } = require('node:path');
const { writeLibraries } = require('../cudart/libraries');
const { env: standin } = require('../driver/standin');
const { LLAMA_CUDA } = require('../runtimes/cuda-kit');
const { ROOT, runNode } = require('../support/child');
const { writeLibrary } = require('./library');

const scratch = fs.mkdtempSync(join(os.tmpdir(), 'vrampool doctor '));
afterAll(() => fs.rmSync(scratch, { recursive: true }));

const machine = (card, driver) => ({
  computeMajor: Math.floor(card / 10),
  computeMinor: card % 10,
  driverVersion: 1000 * Math.floor(driver / 10) + 10 * (driver % 10),
});

function folder(...names) {
  fs.mkdirSync(join(scratch, ...names), { recursive: true });
  return join(scratch, ...names);
}

async function findings(cwd, env) {
  const main = join(ROOT, 'dist/tools/cli/main.js');
  const { stdout } = await runNode([main, 'doctor', '--json'], { cwd, env });
  return JSON.parse(stdout)
    .checks.filter(({ name }) => name === 'Runtime')
    .map(({ status, detail, advice = '' }) => `${status}: ${detail} ${advice}`);
}

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const hasToolkit = fs.readFileSync('/etc/ld.so.cache', 'latin1').match(/libcu(dart|dnn)\./);
const suite = process.arch === 'x64' && !hasToolkit ? describe : describe.skip;

suite('node-llama-cpp, as published', () => {
  const withCuda = {};
  beforeAll(() => {
    const installed = join(ROOT, 'test/packages/node_modules/node-llama-cpp');
    fs.symlinkSync(installed, join(folder('llama', 'node_modules'), 'node-llama-cpp'));
    for (const [version, build] of Object.entries(LLAMA_CUDA)) {
      const lookedFor = ['libcublasLt.so', 'libnvidia-ml.so'];
      withCuda[version] = writeLibraries(folder(`cuda-${version}`), [build], lookedFor);
    }
  });

  test('cannot run on an H100 with the driver of CUDA 13.0', async () => {
    expect(await findings(folder('llama'), withCuda[13](machine(90, 130)))).toEqual(
      matching(/^warning: .* cannot run on GPU 0: .*capability 9\.0.*PTX needs .* 13\.1.* 13\.0\./),
    );
  });

  test.each([
    ['a newer driver', 13, 90, 131],
    ['a card that it has machine code for', 13, 89, 130],
    ['the libraries of CUDA 12, which choose its other build', 12, 90, 130],
  ])('LongSweep: runs with %s', async (_, cuda, card, driver) => {
    expect(await findings(folder('llama'), withCuda[cuda](machine(card, driver)))).toEqual(
      matching(/^ok: .* on the GPU/),
    );
  });

  test('names the libraries that each of its builds lacks', async () => {
    expect(await findings(folder('llama'), standin())).toEqual(
      matching(
        /lacks libcudart\.so\.13, libcublas\.so\.13\. .* lacks libcudart\.so\.12, .*LD_LIBRARY_PATH/,
        /cannot be served: it uses its CPU build/,
      ),
    );
  });
});

suite("ONNX Runtime's provider", () => {
  /** A module with the headers of images such as `sm_90a`, or `compute_80:8.4` for PTX 8.4. */
  function moduleOf(...targets) {
    const bytes = Buffer.alloc(16 + 64 * targets.length);
    bytes.write('50ed55ba01001000', 'hex');
    bytes.writeUInt32LE(bytes.length - 16, 8);
    for (const [index, target] of targets.entries()) {
      const [, kind, card, exact, major = 1, minor = 8] = /(\w+)_(\d+)(a?)(?::(\d)\.(\d))?/.exec(
        target,
      );
      const fields = { 0: kind === 'sm' ? 2 : 1, 4: 64, 24: (major << 16) | minor, 28: +card };
      for (const [at, value] of Object.entries({ ...fields, 40: exact ? 0x100011 : 0x11 })) {
        bytes.writeUInt32LE(value, 16 + 64 * index + Number(at));
      }
    }
    return bytes;
  }

  const PACKAGE = ['onnx', 'node_modules', 'onnxruntime-node'];
  const provider = () =>
    join(folder(...PACKAGE, 'bin/napi-v6/linux/x64'), 'libonnxruntime_providers_cuda.so');

  /** The provider links `links`, and the machine has `has`. */
  function examine(code, settings, { links = ['libcudart.so.12'], has } = {}) {
    const [linked, installed] = [folder('linked'), fs.mkdtempSync(join(scratch, 'installed'))];
    const write = (place) => (name) => writeLibrary(join(place, name), '', [`-Wl,-soname,${name}`]);
    (has ?? [...links, 'libcudnn.so.9']).forEach(write(installed));
    writeLibrary(provider(), code, links.map(write(linked)));
    fs.writeFileSync(join(folder(...PACKAGE), 'package.json'), '{ "version": "1.31.1" }');
    const env = standin(settings);
    return findings(folder('onnx'), {
      ...env,
      LD_LIBRARY_PATH: `${installed}:${env.LD_LIBRARY_PATH}`,
    });
  }

  const OK = /^ok: .* on the GPU/;
  test.each([
    [['sm_80', 'sm_90a'], 86, 124, OK],
    [['sm_80', 'sm_90a'], 90, 124, OK],
    [['sm_80', 'sm_90a'], 100, 128, /no code for compute capability 10\.0, only for 8\.0, 9\.0\./],
    [['sm_86', 'compute_86:8.0'], 80, 124, /no code for compute capability 8\.0/],
    [['sm_120a', 'compute_90a:8.0'], 121, 129, /no code for compute capability 12\.1/],
    [['sm_80', 'compute_80:8.5'], 90, 125, OK],
    [['sm_80', 'compute_80:8.7'], 90, 128, OK],
    [['sm_80', 'compute_80:8.8'], 90, 128, /PTX needs a driver for CUDA 12\.9, where .* 12\.8\./],
    [['sm_80', 'compute_80:8.8'], 89, 120, OK],
  ])('with %j, on a card %i and a driver %i', async (targets, card, driver, expected) => {
    expect(await examine(moduleOf(...targets), machine(card, driver))).toEqual(matching(expected));
  });

  test('may have padding, and extra modules for other cards', async () => {
    const code = Buffer.concat([moduleOf('sm_90a'), Buffer.alloc(5000), moduleOf('sm_80')]);
    expect(await examine(code, machine(80, 124))).toEqual(matching(OK));
  });

  test.each([
    [
      'a newer driver',
      { links: ['libcudart.so.13'] },
      [/needs a driver for CUDA 13, where this one is for 12\.9/],
    ],
    [
      'libraries that it links',
      { links: ['libcufft.so.11', 'libcudnn.so.9', 'libcudart.so.12'], has: ['libcudart.so.12'] },
      [/cannot run on GPU 0: its CUDA build lacks libcufft\.so\.11, libcudnn\.so\.9\./],
    ],
    ['the cuDNN that it opens later', { has: ['libcudart.so.12'] }, [OK, /lacks libcudnn.*Conv/]],
  ])('needs %s', async (_, libraries, expected) => {
    expect(await examine(moduleOf('sm_80'), machine(80, 129), libraries)).toEqual(
      matching(...expected),
    );
  });

  test('is reported when it is damaged', async () => {
    const damaged = matching(/^warning: .*cannot be read from .*Install the package again/);
    expect(await examine(moduleOf('sm_80').fill(0, 16), {})).toEqual(damaged);
    for (const size of [2000, 0]) {
      fs.truncateSync(provider(), size);
      expect(await findings(folder('onnx'), standin())).toEqual(damaged);
    }
  });
});
