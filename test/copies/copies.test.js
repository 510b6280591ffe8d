// Programs with a second installation of the package, which has files and an addon of its own.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { libraryPath } = require('../../dist/capi');
const { ROOT, inChild, runNode, runScript } = require('../support/child');
const { MiB } = require('../support/pools');

const env = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '64MiB' };
let folder, same, other;

/** As a packed one is installed, with no optional peer beside it. */
function install(name) {
  const root = path.join(folder, name, 'node_modules/vrampool');
  for (const part of ['package.json', 'dist', 'node_modules/node-gyp-build']) {
    fs.cpSync(path.join(ROOT, part), path.join(root, part), { recursive: true, dereference: true });
  }
  const addon = require('node-gyp-build').path(ROOT);
  fs.cpSync(addon, path.join(root, `prebuilds/linux-${process.arch}/vrampool.glibc.node`));
  return root;
}

beforeAll(() => {
  folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-copies-')));
  [same, other] = [install('same'), install('other')];
  fs.appendFileSync(path.join(other, 'dist/pool/token.js'), '// Another version.\n');
});
afterAll(() => fs.rmSync(folder, { recursive: true }));

/** Gives what `fn` prints as JSON, and the warnings. */
async function run(fn, ...args) {
  const { status, stdout, stderr } = await runScript(fn, { env, args });
  expect({ status, stderr: status === 0 ? '' : stderr }).toEqual({ status: 0, stderr: '' });
  return { result: JSON.parse(stdout), stderr };
}

describe('copies with the same code', () => {
  test('share the limit, buffers, errors, budgets and models in a thread', async () => {
    const outcome = await run(async (first, root) => {
      const second = require(root);
      const { thrownBy } = require('./test/support/pools');
      const held = first.alloc('40MiB');
      const refused = first.isOutOfMemory(thrownBy(() => second.alloc('40MiB')));
      second.free(held);
      // This would wait for ever if the inner call did not know of the outer one.
      const nested = await first
        .getPool()
        .admit('48MiB', () =>
          second.getPool().admit('32MiB', (scope) => scope.alloc('32MiB').byteLength),
        );
      const { defineModel } = require(`${root}/dist/api/models`);
      await defineModel('m', { pool: first.getPool(), load: () => first.alloc('4MiB') }).wake();
      console.log(JSON.stringify([refused, nested, second.stats().models.m.residentBytes]));
    }, same);
    expect(outcome).toEqual({ result: [true, 32 * MiB, 4 * MiB], stderr: '' });
  });

  test('keep their named exports for an ES module, after a preload', async () => {
    const source = `import { alloc, stats } from 'vrampool';
      import { defineModel } from 'vrampool/models';
      alloc(1);
      console.log(stats().liveBuffers, typeof defineModel);`;
    const preload = path.join(folder, 'preload.js');
    fs.writeFileSync(preload, `require(${JSON.stringify(ROOT)}).alloc(1);`);
    const args = ['--require', preload, '--input-type=module', '-e', source];
    const outcome = await runNode(args, { env, cwd: path.join(folder, 'same') });
    expect(outcome).toMatchObject({ stdout: '2 function\n', stderr: '' });
  });

  test("give the first one's exports from every entry point", async () => {
    const outcome = await run((first, root) => {
      const second = require('node:module').createRequire(`${root}/package.json`);
      const names = Object.keys(require('./package.json').exports)
        .map((name) => `vrampool${name.slice(1)}`)
        .filter((name) => !/capi|json/.test(name)); // These two keep no state.
      console.log(JSON.stringify(names.filter((name) => second(name) !== require(name))));
    }, same);
    expect(outcome).toEqual({ result: [], stderr: '' });
  });

  test("let a preloaded register see the models of a library's copy", async () => {
    const models = await inChild(
      async ({ stats }) => {
        const { InferenceSession } = require('onnxruntime-node');
        const { encoderModel } = require('./test/onnx/model');
        const load = () => InferenceSession.create(encoderModel({ width: 256, layers: 1 }));
        await require('vrampool/models').defineModel('own', { load }).wake();
        await load();
        return Object.entries(stats().models).map(([name, m]) => [name, m.residentBytes > 0]);
      },
      { env, nodeFlags: ['--require', `${same}/dist/adapters/register`] },
    );
    expect(Object.fromEntries(models)).toEqual({ own: true, 'onnx bytes': true });
  });

  test('find a prom-client that only the second has', async () => {
    const source = `const first = require(${JSON.stringify(same)});
      const registry = new (require('prom-client').Registry)();
      require('vrampool/prometheus').registerMetrics(registry, first.getPool());
      registry.metrics().then(console.log);`;
    const { stdout, stderr } = await runNode(['-e', source], { env });
    expect([stderr, stdout]).toEqual([
      '',
      expect.stringMatching(/vrampool_limit_bytes.* 67108864/),
    ]);
  });

  test('share the limit and pass tokens between threads', async () => {
    const outcome = await run(async (first, root) => {
      const { Worker } = require('node:worker_threads');
      const buffer = first.alloc('40MiB');
      buffer.fill(5);
      const source = `const { parentPort, workerData } = require('node:worker_threads');
        const pool = require(${JSON.stringify(root)}).getPool();
        const [byte] = pool.receive(workerData).read(new Uint8Array(1));
        parentPort.postMessage([byte, pool.tryAlloc('40MiB')]);`;
      const worker = new Worker(source, { eval: true, workerData: buffer.transfer() });
      const [seen] = await require('node:events').once(worker, 'message');
      await worker.terminate();
      console.log(JSON.stringify([...seen, first.stats().liveBuffers]));
    }, same);
    expect(outcome).toEqual({ result: [5, null, 0], stderr: '' });
  });

  test('agree when workers load them at once, and outlive the one that was first', async () => {
    const outcome = await run(
      async (own, roots) => {
        const { Worker } = require('node:worker_threads');
        const source = `require(require('node:worker_threads').workerData).alloc(1).transfer()`;
        const workers = roots.map((workerData) => new Worker(source, { eval: true, workerData }));
        await Promise.all(workers.map((worker) => require('node:events').once(worker, 'exit')));
        console.log(own.stats().liveBuffers);
      },
      [same, ROOT, same, ROOT],
    );
    expect(outcome).toEqual({ result: 4, stderr: '' });
  });
});

describe('copies of different versions', () => {
  test("warn once, naming both, and refuse each other's tokens", async () => {
    const { result, stderr } = await run((first, root) => {
      const { thrownBy } = require('./test/support/pools');
      const pools = [first.getPool(), require(root).getPool()];
      const tokens = pools.map((pool, i) => pool.alloc(i + 1).transfer());
      const refusals = pools.map((pool, i) => thrownBy(() => pool.receive(tokens[1 - i])).code);
      const own = pools.map((pool, i) => pool.receive(tokens[i]).byteLength);
      console.log(JSON.stringify([refusals, own]));
    }, other);
    expect(result).toEqual([Array(2).fill('ERR_VRAMPOOL_INVALID_ARGUMENT'), [1, 2]]);
    expect(stderr.match(/VrampoolWarning: .*two copies.*whole limit.*npm ls/g)).toHaveLength(1);
    expect(stderr).toContain(`${ROOT}/`);
    expect(stderr).toContain(`${other}/`);
  });

  test('say nothing while only one has a shared pool', async () => {
    const outcome = await run((first, root) => {
      require(root).createPool().close();
      console.log(first.alloc(1).byteLength);
    }, other);
    expect(outcome).toEqual({ result: 1, stderr: '' });
  });
});

test.each(['addon', 'library'])(
  'libvrampool.so beside the addon warns, the %s first',
  async (first) => {
    const opener = path.join(folder, 'opener.node');
    if (!fs.existsSync(opener)) {
      const includes = [require('node-api-headers').include_dir, `${ROOT}/native/include`];
      require('node:child_process').execFileSync('cc', [
        ...['-shared', '-fPIC', '-o', opener, path.join(__dirname, 'opener.c'), libraryPath()],
        ...[`-Wl,-rpath,${path.dirname(libraryPath())}`, ...includes.map((name) => `-I${name}`)],
      ]);
    }
    const { stderr } = await run(
      ({ getPool }, opener, first) => {
        if (first === 'addon') getPool();
        require(opener);
        console.log(getPool().config.limit);
      },
      opener,
      first,
    );
    expect(stderr.match(/two copies.*libvrampool\.so.*getApi/g)).toHaveLength(1);
  },
);

test('a token of another process is refused, though that has the same process id', async () => {
  const send = ({ alloc }) => {
    Object.defineProperty(process, 'pid', { value: 1 }); // As in two containers.
    return alloc(1).transfer();
  };
  const token = await inChild(send, { env });
  const receive = `(vrampool, token) => {
    (${send})(vrampool);
    return require('./test/support/pools').thrownBy(() => vrampool.getPool().receive(token)).message;
  }`;
  expect(await inChild(receive, { env, args: [token] })).toMatch(/another pool/);
});
