const { runScript, standinEnv } = require('../support/child');

const env = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '64MiB', VRAMPOOL_DEBUG: '1' };
const stderrOf = async (script, options) => (await runScript(script, { env, ...options })).stderr;

test('a collected buffer is reported once for its place, and stays allocated', async () => {
  const { stdout, stderr } = await runScript(
    async ({ alloc, stats }) => {
      const forgetful = () => void alloc('1MiB', { tag: 'kv' });
      [1, 2, 3].forEach(forgetful);
      let warned = false;
      process.on('warning', () => (warned = true));
      while (!warned) {
        globalThis.gc();
        await new Promise(setImmediate);
      }
      console.log(stats().liveBuffers);
    },
    { env, nodeFlags: ['--expose-gc'] },
  );
  expect(stdout).toBe('3\n');
  expect(stderr.match(/VrampoolWarning: .*tagged 'kv'.*dropped.*\n +at forgetful/g)).toHaveLength(
    1,
  );
});

test('what is not freed is reported at close, by where it was allocated', async () => {
  const stderr = await stderrOf(async function load({ createPool }) {
    const pool = createPool();
    pool.alloc(100).free();
    await pool.acquire(['1MiB', '2MiB']);
    pool.close();
  });
  expect(stderr).toMatch(
    /Not freed when the pool closed:\n3 MiB in 2 buffers, allocated\n +at (async )?load/,
  );
  expect(stderr).not.toContain('at exit');
});

test('what is not freed is reported at exit', async () => {
  const stderr = await stderrOf(function serve({ alloc }) {
    globalThis.kept = alloc('2MiB');
    process.exit(0);
  });
  expect(stderr).toMatch(/^vrampool: Not freed at exit:\n2 MiB in 1 buffer, allocated\n +at serve/);
});

test('a tidy program hears nothing, and nor does a leaky one without debug', async () => {
  const tidy = ({ getPool }) => {
    const pool = getPool();
    pool.scope((scope) => scope.alloc(100).fill(1));
    pool.receive(pool.alloc(5).transfer()).free();
    globalThis.gc();
    return new Promise(setImmediate);
  };
  expect(await stderrOf(tidy, { nodeFlags: ['--expose-gc'] })).toBe('');
  expect(await stderrOf(({ alloc }) => alloc(1), { env: { ...env, VRAMPOOL_DEBUG: '0' } })).toBe(
    '',
  );
});

test('a kernel that writes past the end is reported with where the buffer was allocated', async () => {
  const stderr = await stderrOf(
    function sizeTooSmall({ alloc, stats }) {
      const standin = require('./test/driver/standin');
      const buffer = alloc(1000);
      standin.launchWrite(0n, { address: buffer.address, byteLength: 1004 }, 1);
      buffer.free();
      console.error(`${stats().liveBuffers} live`);
    },
    { env: standinEnv({ VRAMPOOL_DEBUG: '1' }) },
  );
  expect(stderr).toMatch(
    /0 live[^]*wrote past the end of 1000 B in 1 buffer, allocated\n +at sizeTooSmall/,
  );
});
