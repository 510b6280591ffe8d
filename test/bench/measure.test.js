// The benchmark's own instruments, on a trace small enough to work out the answers.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { GPU_PEERS, OURS } = require('../../scripts/bench/contenders');
const { FIGURES, listExperiments, runExperiment } = require('../../scripts/bench/experiments');
const { checkGoals } = require('../../scripts/bench/report/goals');
const { PROGRAM, STAND_IN_DRIVER, findGpu, measure } = require('../../scripts/bench/runner');
const { loadWorkloads } = require('../../scripts/bench/workloads');
const { standinEnv } = require('../support/child');

const MiB = 2 ** 20;
const MALLOC = GPU_PEERS.find(({ id }) => id === 'malloc');
const TRACE = `op,id,bytes,stream
alloc,0,${1024 * MiB},0
alloc,1,${3 * MiB},7
alloc,2,0,0
free,1,,
alloc,3,${9 * MiB},0
`;

let folder;
let workloads;

beforeAll(async () => {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-test-'));
  fs.writeFileSync(path.join(folder, 'small.csv'), TRACE);
  workloads = await loadWorkloads([folder], path.join(folder, 'out'));
});

afterAll(() => fs.rmSync(folder, { recursive: true }));

const take = (measurement, contender, options, onGpu = false) =>
  measure({ measurement, contender, onGpu, options: { workload: workloads[0].file, ...options } });

test('a request log is told from a trace by its header, and names stay apart', async () => {
  const log = path.join(folder, 'log.txt');
  fs.writeFileSync(log, '\ufeffarrival_ms,prompt_tokens,output_tokens\n0,10,2\n', 'utf16le');
  const loaded = await loadWorkloads([log, folder, folder], path.join(folder, 'more'));
  expect(loaded.map(({ name, kind }) => `${name} ${kind}`)).toEqual([
    ...[4, 8, 24, 48, 80].flatMap((card) => [
      `log-${card}GiB-one-tensor serving`,
      `log-${card}GiB-per-layer serving`,
    ]),
    'small recorded',
    'small-2 recorded',
  ]);
});

test('the capacity search finds the whole pages that cudaMalloc needs', async () => {
  expect(await take('capacity', MALLOC)).toMatchObject({
    capacityBytes: 1034 * MiB,
    peakLiveBytes: 1033 * MiB,
  });
  expect(await take('usage', MALLOC, { capacity: 1032 * MiB })).toBeNull();
});

test('driver calls are counted and costed for each pass', async () => {
  expect(await take('usage', MALLOC, { pass: 2 })).toMatchObject({
    calls1: 6,
    calls2: 6,
    modelledUs2: expect.closeTo(3 * (80 + 65) + (1024 + 4 + 10) * (0.1 + 0.3)),
    slowestModelledUs1: expect.closeTo(65 + 1024 * 0.3),
  });
});

test('setting access is charged for every handle that it covers', async () => {
  const paged = { ...OURS, env: { VRAMPOOL_PAGE_SIZE: '2MiB' } };
  const { slowestModelledUs1 } = await take('usage', paged);
  expect(slowestModelledUs1).toBeGreaterThanOrEqual(512 * (20 + 2 + 60) + 1024 * 0.05);
});

test('the stand-in costs, locates and checks each handle by its own size, and queues copies', () => {
  const program = path.join(folder, 'standin');
  const include = path.join(__dirname, '..', '..', 'scripts', 'bench');
  const source = path.join(__dirname, 'standin.cc');
  execFileSync('c++', ['-std=c++17', '-I', include, source, STAND_IN_DRIVER, '-o', program]);
  const env = { LD_LIBRARY_PATH: path.dirname(STAND_IN_DRIVER) };
  const lines = execFileSync(program, { env, encoding: 'utf8' }).trim().split('\n');
  const seen = lines.map((line) => line.split(' ')).map(([name, value]) => [name, Number(value)]);
  const [success, invalidValue, notReady] = [0, 1, 600];
  expect(Object.fromEntries(seen)).toEqual({
    create: 2 * 20_000,
    map: 2 * 2000,
    setAccess: 2 * 60_000 + 66 * 50,
    unmap: 2 * 36_000,
    release: 2 * 30_000 + 66 * 300,
    misalignment: 0,
    offsetMiB: 10,
    restMiB: 54,
    mapInsideMapping: invalidValue,
    unmapPart: invalidValue,
    freeMappedRange: invalidValue,
    pin: 256 * 115_000,
    unpin: success,
    unpinTwice: invalidValue,
    copyAcrossMappings: success,
    copyPastMappings: invalidValue,
    waitedForCopy: 1,
    otherWay: success,
    sameWay: notReady,
    follower: notReady,
    eventBefore: success,
    eventAfter: notReady,
  });
});

test('the freed bytes that serve another size are counted', async () => {
  // With cudaMalloc, a pair takes 14 MiB, and every freed page serves any size.
  const freedBytes = Math.floor((80 * 1024) / 14) * 12 * MiB;
  expect(await take('waste', MALLOC, { case: 'mixed' })).toEqual({
    freedBytes,
    servedBytes: Math.floor((freedBytes + ((80 * 1024) % 14) * MiB) / (32 * MiB)) * 32 * MiB,
  });
});

test('every figure of our own allocator can be measured and judged', async () => {
  const run = { workloads, contenders: [OURS], results: {} };
  for (const experiment of listExperiments(FIGURES, workloads)) {
    if (experiment.name === 'scaling') experiment.cases[1][1].live = 2000;
    const results = await runExperiment(experiment, { contenders: [OURS], rounds: 1 });
    expect(Object.values(results).flatMap(Object.values)).not.toContain(null);
    run.results[experiment.name] = results;
  }
  const goals = checkGoals(run);
  expect(goals).toHaveLength(6);
  expect(goals.at(-1).measured).toMatch(/^[\d.]+× natively, [\d.]+× from JavaScript$/);
});

describe("the path for a real GPU, on the tests' strict driver", () => {
  const original = process.env;
  beforeAll(() => {
    const card = 'capacity=3GiB contextBytes=300MiB unobtainableBytes=50MiB';
    process.env = { ...original, ...standinEnv({ CUDA_STANDIN: card }) };
  });
  afterAll(() => (process.env = original));

  test('ballast shrinks the card to the capacity that was asked for', async () => {
    expect(await findGpu()).toMatchObject({ standIn: false });
    expect(await take('usage', MALLOC, { capacity: 1034 * MiB }, true)).not.toBeNull();
    expect(await take('usage', MALLOC, { capacity: 1024 * MiB }, true)).toBeNull();
    expect(await take('usage', OURS, { capacity: 4096 * MiB }, true)).toBeNull();
  });

  test('the program runs alone on its generated workload', () => {
    const lines = execFileSync(PROGRAM, { env: process.env, encoding: 'utf8' }).trim().split('\n');
    const ours = lines.map((line) => JSON.parse(line)).filter((r) => r.allocator === 'vrampool');
    expect(ours.map((r) => `${r.measurement} ${r.completed}`)).toEqual(
      ['speed', 'latency', 'threads', 'usage'].map((name) => `${name} true`),
    );
  });
});
