// Programs written against the release keep working. COMPAT_CHECKOUT names another checkout to test.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { ROOT, cleanEnv } = require('../support/child');
const { essentialFacts, isDocumented, shapeOf } = require('./facts');
const { PROGRAMS, RELEASED, createProject } = require('./project');

const released = (name) => fs.readFileSync(path.join(RELEASED, name), 'utf8');
const linesOf = (text) => text.trimEnd().split('\n');

function lostFacts(before, now) {
  const kept = new Set(now);
  return before.filter((fact) => !kept.has(fact));
}

let project;
beforeAll(() => {
  project = createProject(path.resolve(process.env.COMPAT_CHECKOUT ?? ROOT));
});
afterAll(() => project?.remove());

test.each(PROGRAMS)('the %s of the release are kept', async (name) => {
  const now = linesOf(await project.node(`programs/${name}.js`));
  expect(lostFacts(linesOf(released(`${name}.txt`)), now)).toEqual([]);
});

test('a TypeScript program compiles strictly, and runs', async () => {
  const flags = '--strict --skipLibCheck --module node16 --target es2022 --types node';
  const tsc = ['node_modules/typescript/bin/tsc', '--lib', 'es2023,esnext.disposable'];
  await project.node(...tsc, ...flags.split(' '), 'programs/typed.mts');
  expect(await project.node('programs/typed.mjs')).toBe('done\n');
});

const headerFolders = fs.readdirSync(RELEASED).filter((name) => name.startsWith('abi-'));

describe.each(headerFolders)('C that is built against the released headers of %s', (abi) => {
  const env = cleanEnv({ VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '64MiB' });
  const run = (command, ...args) =>
    execFileSync(command, args, { cwd: project.folder, env, encoding: 'utf8' });
  const compile = (...flags) =>
    run(process.env.CC ?? 'cc', `-Ireleased/${abi}`, 'programs/abi.c', ...flags);

  test('runs on libvrampool.so', async () => {
    const library = await project.node('-p', 'require("vrampool/capi").libraryPath()');
    compile('-o', 'abi', library.trim(), `-Wl,-rpath,${path.dirname(library)}`);
    expect(run('./abi')).toBe('done\n');
  });

  test('runs as an addon, on the shared pool', () => {
    const headers = '-Inode_modules/node-api-headers/include';
    compile('-o', 'abi.node', '-DAS_ADDON', '-shared', '-fPIC', headers);
    const source = `require('./abi.node')(require('vrampool/capi').getApi());
      require('vrampool').stats().tags.kept.requestedBytes`;
    expect(run(process.execPath, '-p', source)).toBe('1000\n');
  });
});

describe('the workload that the release recorded', () => {
  beforeAll(() => project.node('programs/workload.js'));

  test('gives the same rows of trace, but for further columns', () => {
    // Which number the one created stream gets is not promised.
    const rowsOf = (text) =>
      linesOf(text.replace(/^(alloc,\d+,\d+,)[1-9]\d*/gm, '$1N')).filter((row) => row[0] !== '#');
    const before = rowsOf(released('trace.csv'));
    const now = rowsOf(project.read('trace.csv'));
    expect(now.map((row, i) => (row.startsWith(`${before[i]},`) ? before[i] : row))).toEqual(
      before,
    );
  });

  test('gives a snapshot with the same fields and buffers', () => {
    const [before, now] = [released, project.read].map((read) => JSON.parse(read('snapshot.json')));
    const buffersOf = ({ segments }) => {
      const blocks = segments.flatMap((segment) => segment.blocks);
      const live = blocks.filter((block) => block.state === 'active_allocated');
      const byAddress = new Map(live.map((block) => [block.buffer_address, block]));
      return Array.from(
        byAddress.values(),
        (b) => `${b.tag} ${b.buffer_size} ${b.stream > 0}`,
      ).sort();
    };
    expect(lostFacts(shapeOf('snapshot', before), shapeOf('snapshot', now))).toEqual([]);
    expect(now).toMatchObject({ format: before.format, version: before.version });
    expect(buffersOf(now)).toEqual(buffersOf(before));
  });
});

test('a trace of budgets and models has each kind of row that the release wrote', async () => {
  await project.node('programs/turns.js');
  // How often a budget opens, and with which size, depends on the scheduler.
  const kindsOf = (text) =>
    linesOf(text)
      .filter((row) => row[0] !== '#')
      .map((row) => row.split(','))
      .map(([op, , , , tag]) => `${op} ${tag}`);
  expect(lostFacts(kindsOf(released('turns.csv')), kindsOf(project.read('turns.csv')))).toEqual([]);
});

test('a fact is documented only if all of its names are', () => {
  const names = new Set(['models', 'state', '--limit']);
  const kept = ['x.models[].state = "a.b"', 'x lists --limit'];
  const left = ['x.models[].secret: number', 'x lists --secret', 'Secret is a value'];
  expect([...kept, ...left].filter((fact) => isDocumented(fact, names))).toEqual(kept);
});

test('an addition loses no fact, but a removal or a new type does', () => {
  const before = essentialFacts(shapeOf('x', { a: 1, b: null, c: [{ d: '' }] }).join('\n'));
  const lostBy = (now) => lostFacts(before, shapeOf('x', now));
  expect(lostBy({ a: 2, b: 3, c: [{ d: 'd', e: 4 }], f: 5 })).toEqual([]);
  expect(lostBy({ a: '1', c: [{}] })).toEqual(['x.a: number', 'x.b', 'x.c[].d: string']);
});
