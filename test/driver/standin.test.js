// The stand-in's controls for child processes. Its rules are tested in test/native/device.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { inChild, runScript } = require('../support/child');
const { MISUSE_EXIT_CODE, env } = require('./standin');

test('settings come from the environment and from configure()', async () => {
  const result = await inChild(
    (vrampool) => {
      const standin = require('./test/driver/standin');
      standin.configure({ contextBytes: '100MiB' });
      const pool = vrampool.createPool({ backend: 'cuda', device: 1 });
      standin.setNeighbourBytes(800 * 2 ** 20, 1);
      const { deviceFreeBytes } = pool.stats();
      return { freeMiB: deviceFreeBytes / 2 ** 20, contexts: standin.counts().contextsCreated };
    },
    { env: env({ devices: 2, capacity: '1GiB' }) },
  );
  expect(result).toEqual({ freeMiB: 124, contexts: [0, 1] });
});

test('work on a held foreign stream lands only when it is advanced', async () => {
  const result = await inChild(
    (vrampool) => {
      const standin = require('./test/driver/standin');
      const pool = vrampool.createPool({ backend: 'cuda' });
      const handle = standin.createStream();
      const buffer = pool.alloc(1024, { stream: pool.adoptStream(handle) });
      standin.hold(handle);
      standin.launchWrite(handle, buffer, 7);
      const before = standin.peek(buffer.address, 1)[0];
      standin.advance(handle);
      const after = standin.peek(buffer.address, 1)[0];
      pool.close();
      standin.destroyStream(handle);
      return { before, after, leaks: standin.leaks() };
    },
    { env: env() },
  );
  expect(result).toEqual({ before: 0xa5, after: 7, leaks: '' });
});

test('a process that leaves misuse in the log fails, and its report says why', async () => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'standin-'));
  const file = path.join(folder, 'report.json');
  const { status, stderr } = await runScript(
    (vrampool) => {
      const standin = require('./test/driver/standin');
      const pool = vrampool.createPool({ backend: 'cuda' });
      const buffer = pool.alloc(1024);
      standin.launchWrite(pool.createStream(), buffer, 1);
      standin.launchWrite(pool.createStream(), buffer, 2);
    },
    { env: env({ report: file }) },
  );
  const report = JSON.parse(fs.readFileSync(file, 'utf8'));
  fs.rmSync(folder, { recursive: true });
  expect(status).toBe(MISUSE_EXIT_CODE);
  expect(stderr).toContain('CUDA misuse in launchWrite: race');
  expect(report.misuse[0]).toContain('race');
});

test('failures are injected into either build', async () => {
  const result = await inChild(
    (vrampool) => {
      const standin = require('./test/driver/standin');
      const pool = vrampool.createPool({ backend: 'cuda' });
      standin.fail('cuMemAlloc', 1, 2, Infinity);
      const refused = pool.tryAlloc('8MiB');
      standin.clearFailures();
      return { layout: pool.config.layout, refused, bytes: pool.alloc(8).byteLength };
    },
    { env: env({}, 'standin-minimal') },
  );
  expect(result).toEqual({ layout: 'segments', refused: null, bytes: 8 });
});

test('a mistyped setting ends the process', async () => {
  const { status, stderr } = await runScript((vrampool) => vrampool.alloc(1), {
    env: env({ capacty: 1 }),
  });
  expect(status).toBe(MISUSE_EXIT_CODE);
  expect(stderr).toContain("no setting 'capacty'");
});
