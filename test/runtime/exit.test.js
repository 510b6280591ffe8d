// The timer's and the recorder's threads, in processes that end in every way.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { inChild, runScript, standinEnv } = require('../support/child');

const HEADER = 'op,id,bytes,stream,tag\n';
let folder;
let trace;

beforeEach(() => {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-exit-'));
  trace = path.join(folder, 'trace.csv');
});
afterEach(() => fs.rmSync(folder, { recursive: true }));

function workAndEnd(vrampool, ending) {
  for (let i = 0; i < 100; i++) vrampool.alloc('4MiB').free();
  vrampool.alloc(1234, { tag: 'last' }).free();
  if (ending === 'exit') process.exit(0);
  if (ending === 'throw') throw new Error('on purpose');
}

describe.each([
  ['host', {}],
  ['cuda', standinEnv()],
])('on %s', (backend, driver) => {
  test.each([
    ['return', 0],
    ['exit', 0],
    ['throw', 1],
  ])('a process that ends by %s completes its trace', async (ending, status) => {
    const env = {
      ...driver,
      VRAMPOOL_BACKEND: backend,
      VRAMPOOL_IDLE_RELEASE_MS: '1',
      VRAMPOOL_TRACE: trace,
    };
    const result = await runScript(workAndEnd, { args: [ending], env });
    expect(result).toMatchObject({ status, signal: null, ...(status === 0 && { stderr: '' }) });
    const lines = fs.readFileSync(trace, 'utf8').split('\n');
    expect(lines).toHaveLength(204);
    expect(lines.slice(-3)).toEqual(['alloc,101,1234,0,"last"', 'free,101,,,', '']);
  });
});

test('a private pool that is never closed completes its trace', async () => {
  const work = (vrampool, file) => {
    vrampool.createPool({ backend: 'simulated', trace: file, idleReleaseMs: 1 }).alloc(8);
    process.exit(0);
  };
  expect(await runScript(work, { args: [trace] })).toMatchObject({ status: 0, stderr: '' });
  expect(fs.readFileSync(trace, 'utf8')).toBe(`${HEADER}alloc,1,8,0,\n`);
});

test('processes that share VRAMPOOL_TRACE each get a file', async () => {
  const env = { VRAMPOOL_BACKEND: 'simulated', VRAMPOOL_TRACE: trace };
  const work = (vrampool, bytes) => {
    vrampool.alloc(bytes).free();
    return vrampool.getPool().config.trace;
  };
  const sizes = [1, 2, 3];
  const files = await Promise.all(sizes.map((bytes) => inChild(work, { args: [bytes], env })));
  expect(files).toContain(trace);
  expect(files.map((file) => fs.readFileSync(file, 'utf8'))).toEqual(
    sizes.map((bytes) => `${HEADER}alloc,1,${bytes},0,\nfree,1,,,\n`),
  );
});
