const fs = require('node:fs');
const path = require('node:path');
const { binding } = require('../../dist/native/addon');
const { settingsInput } = require('../../dist/native/options');
const { Batch } = require('../../dist/tools/trace/batch');
const { findMinCapacity } = require('../../dist/tools/trace/min-capacity');
const { replay } = require('../../dist/tools/trace/replay');
const { inChild, standinEnv } = require('../support/child');
const support = require('./support');

const { AWKWARD_TAG, HEADER, MiB, read, scratchFile, scratchPath, servingTrace } = support;
const { vrampool, vrampoolJson } = support;

const csv = (...rows) => `${HEADER}${rows.join('\n')}\n`;
const SMALL = csv(`alloc,1,${40 * MiB},0`, `alloc,2,${30 * MiB},5`, 'free,1,,', 'alloc,1,0,0');
const small = scratchFile(SMALL);

test('prints its figures as JSON, or as a table', async () => {
  const result = await vrampoolJson(['replay', small, '--limit', '1GiB']);
  expect(result).toMatchObject({
    status: 0,
    completed: true,
    events: 4,
    peakRequestedBytes: 70 * MiB,
    peakReservedBytes: 72 * MiB, // Whole pages of 4 MiB.
    failure: null,
    config: { backend: 'simulated', limit: 1024 * MiB },
  });
  expect(result.driverCalls).toBeGreaterThan(0);
  expect(result.nsPerOp).toBeGreaterThan(0);
  expect(result).not.toHaveProperty('minCapacityBytes');

  const { stdout, stderr } = await vrampool(['replay', small, '--limit', '1GiB']);
  expect(stdout).toMatch(/Result +completed\n[^]*Peak reserved +72 MiB \(1\.029x live\)/);
  expect(stderr).toBe('');
});

test('frees what is left between repeats, and counts the last one apart', async () => {
  const result = await vrampoolJson(['replay', small, '--limit', '72MiB', '--repeat', 5]);
  expect(result).toMatchObject({ completed: true, events: 4, passes: 5, warmDriverCalls: 0 });
  expect(result.peakRequestedBytes).toBe(70 * MiB);
});

test('names the row that runs out of memory, and still finds the limit that would do', async () => {
  const args = ['replay', small, '--limit', '64MiB', '--min-capacity'];
  expect(await vrampoolJson(args)).toMatchObject({
    status: 1,
    completed: false,
    minCapacityBytes: 70 * MiB,
    failure: { row: 2, line: 3, bytes: 30 * MiB, reason: 'limit' },
  });
  const { status, stdout } = await vrampool(args);
  expect(status).toBe(1);
  expect(stdout).toMatch(/out of memory at line 3 \(row 2 of 4\)[^]*--limit/);
});

test('takes every option as a flag, ahead of its variable', async () => {
  const recording = scratchPath();
  const flags = `--backend host --device 0 --reserve 8MiB --limit 128MiB --max-split-size 32MiB
    --buckets-per-alloc 64 --layout pages --page-size 4MiB --idle-release-ms 60000 --debug
    --sleep-limit 1GiB --sleep-dir /`;
  const args = ['replay', small, ...flags.split(/\s+/), '--trace', recording];
  expect((await vrampoolJson(args, { VRAMPOOL_LIMIT: '16MiB' })).config).toEqual({
    ...{ backend: 'host', device: 0, reserve: 8 * MiB, limit: 128 * MiB, maxSplitSize: 32 * MiB },
    ...{ bucketsPerAlloc: 64, layout: 'pages', pageSize: 4 * MiB, idleReleaseMs: 60_000 },
    ...{ trace: recording, debug: true, queueLimit: 1024, tagLimits: {}, modelLimits: {} },
    ...{ modelIdleMs: null, sleepLimit: 1024 * MiB, sleepDir: '/', deviceWaits: true, group: null },
    ...{ modelPriorities: {}, pinnedModels: [], waitTimeoutMs: 120_000, strict: false, log: false },
  });
  expect((await read(fs.readFileSync(recording))).trace.peakLiveBytes).toBe(70 * MiB);
});

test("uses a server's variables, but neither records nor takes its GPU", async () => {
  const recording = scratchPath();
  const env = { VRAMPOOL_TRACE: recording, VRAMPOOL_BACKEND: 'cuda', VRAMPOOL_LIMIT: '2GiB' };
  const { config } = await vrampoolJson(['replay', small, '--min-capacity'], env);
  expect(config).toMatchObject({ backend: 'simulated', trace: null, limit: 2048 * MiB });
  expect((await vrampool(['tune', small], env)).status).toBe(0);
  expect((await vrampool(['report', small, '-o', scratchPath('html')], env)).status).toBe(0);
  expect(fs.existsSync(recording)).toBe(false);
});

describe('limits by name', () => {
  const file = scratchFile(`op,id,bytes,stream,tag
load,1,0,,chat\nfor,1,,,\nalloc,1,${40 * MiB},0,kv\nend,1,,,\n`);

  test.each([
    ['--tag-limits', 'kv=8MiB'],
    ['--model-limits', 'chat=8MiB'],
  ])('bind with %s', async (flag, limit) => {
    const result = await vrampoolJson(['replay', file, flag, `${limit},absent=1GiB`]);
    expect(result).toMatchObject({ status: 1, failure: { line: 4 } });
    expect(result.failure.message).toMatch(/8 MiB/);
    expect(result.warnings).toEqual([expect.stringMatching(/names .absent., which is not in/)]);
  });

  test.each([
    ['chat', 'chat #2', 1],
    ['chat', 'chat #two', 0],
    ['other', 'chat #2', 0],
  ])('for chat, after %s, end the load of %s with status %d', async (first, second, status) => {
    const copies = scratchFile(`op,id,bytes,stream,tag
load,1,0,,${first}\nend,1,,,\nload,2,0,,${second}\nfor,2,,,\nalloc,1,${40 * MiB},0,\nend,2,,,\n`);
    const result = await vrampoolJson(['replay', copies, '--model-limits', 'chat=8MiB']);
    expect(result).toMatchObject({ status, completed: status === 0 });
  });

  test.each(['replay', 'tune'])(
    "are not taken from a server's variables by %s",
    async (command) => {
      const env = { VRAMPOOL_TAG_LIMITS: 'kv=10%', VRAMPOOL_MODEL_LIMITS: 'chat=8MiB' };
      const args = [command, file, '--limit', '64MiB'];
      const { status, warnings } = await vrampoolJson(args, {
        ...env,
        VRAMPOOL_SLEEP_DIR: '/absent',
      });
      expect(status).toBe(0);
      expect(warnings.map((text) => text.split(' is not applied')[0])).toEqual(Object.keys(env));
    },
  );
});

test('warns of flags that can have no effect', async () => {
  const flags = ['--retry', '--ignore-sleeps', '--sleep-limit', '1GiB'];
  const { warnings } = await vrampoolJson(['replay', small, ...flags]);
  expect(warnings.map((text) => text.split(' ')[0])).toEqual(flags.slice(0, 3));
});

test('runs on the CUDA driver when asked', async () => {
  const args = ['replay', small, '--backend', 'cuda', '--limit', '256MiB', '--repeat', 2];
  const result = await vrampoolJson(args, standinEnv());
  expect(result).toMatchObject({ status: 0, completed: true, config: { backend: 'cuda' } });
});

test('a recorded refusal changes no figure, and is judged against the limit', async () => {
  const { trace: plain } = await read(SMALL);
  const { trace } = await read(SMALL.replace('free', `refused,,${50 * MiB},0\nfree`));
  for (const [limit, fits] of [
    ['118MiB', false],
    ['120MiB', true],
  ]) {
    const { refusals, ...result } = replay(trace, { limit });
    const { events, peakRequestedBytes, peakReservedBytes, driverCalls } = replay(plain, { limit });
    expect(result).toMatchObject({ completed: true, events, peakRequestedBytes });
    expect(result).toMatchObject({ peakReservedBytes, driverCalls });
    expect(refusals.examples).toMatchObject([{ line: 4, fits, liveBytes: 70 * MiB }]);
  }
});

test('judges the first thousand refusals only', async () => {
  const { trace } = await read(HEADER + 'refused,,8,0\n'.repeat(1500));
  expect(replay(trace, {}).refusals).toMatchObject({ judged: 1000, fitting: 1000 });
});

test('replays a PyTorch snapshot, and says whether its failure would fit', async () => {
  const snapshot = path.join(__dirname, 'fixtures', 'protocol-4.pickle');
  const { status, stdout } = await vrampool(['replay', snapshot, '--limit', '6GiB']);
  expect(status).toBe(0);
  expect(stdout).toMatch(/Would fit now: 1\.[^]*history entry 7 +4\.88 GiB .* yes +attend/);
});

test('a recording replays to the same peak, with its tags and its refusal', async () => {
  const file = scratchPath();
  const peak = await inChild(
    ({ createPool }, trace, tag) => {
      const pool = createPool({ backend: 'simulated', limit: '64MiB', trace });
      const buffers = [3_000_001, 17, 9_999_999].map((bytes) => pool.alloc(bytes, { tag }));
      buffers[0].free();
      pool.alloc(5_000_000, { tag: '=1+1', stream: pool.createStream() });
      require('node:assert').throws(() => pool.alloc('60MiB'));
      const { peakRequestedBytes } = pool.stats();
      pool.close();
      return peakRequestedBytes;
    },
    { args: [file, AWKWARD_TAG] },
  );
  const { trace, warnings } = await read(fs.readFileSync(file));
  expect(warnings).toEqual([]);
  expect(trace).toMatchObject({ tags: ['', AWKWARD_TAG, '=1+1'], refusals: 1, streams: 2 });
  expect(replay(trace, {})).toMatchObject({ completed: true, peakRequestedBytes: peak });
});

test('replays an empty trace, one across batches, and one with the most streams', async () => {
  expect(replay((await read(HEADER)).trace, {})).toMatchObject({ completed: true, nsPerOp: 0 });
  const count = Batch.capacity + 10;
  const rows = Array.from({ length: count }, (_, id) => `alloc,${id},1000,${id % 4096}`);
  const { trace } = await read(csv(...rows));
  const expected = { completed: true, peakRequestedBytes: 1000 * count };
  expect(replay(trace, {}, { repeat: 2 })).toMatchObject(expected);
});

describe('the smallest limit', () => {
  test.each([{}, { layout: 'segments' }, { pageSize: '32MiB' }])('with %j', async (options) => {
    const { trace } = await read(servingTrace({ steps: 80 }));
    const found = findMinCapacity(trace, options);
    const completes = (bytes) => replay(trace, { ...options, limit: String(bytes) }).completed;
    expect(completes(found)).toBe(true);
    // Every limit is tried here, where the search may step over a lucky one.
    let least = Math.ceil(trace.peakLiveBytes / (2 * MiB)) * 2 * MiB;
    while (!completes(least)) least += 2 * MiB;
    expect(found).toBeLessThanOrEqual(options.layout ? least * 1.02 : least);
  });

  test('is at least one page, and null when no limit will do', async () => {
    const { trace } = await read(csv('alloc,1,8,0'));
    expect(findMinCapacity(trace, {})).toBe(2 * MiB);
    expect(findMinCapacity(trace, { pageSize: '64MiB' })).toBe(64 * MiB);
    expect(findMinCapacity((await read(csv(`alloc,1,${2 ** 50},0`))).trace, {})).toBeNull();
  });
});

test('the native loop refuses what is not a replay or a batch', async () => {
  const native = binding('replay');
  const { trace } = await read(csv('alloc,1,8,0'));
  const { handle } = native.open(settingsInput({ backend: 'simulated' }), trace);
  const batch = new Batch();
  expect(() => native.play({}, batch.memory, 0, 1)).toThrow(/Expected a replay/);
  expect(() => native.play(handle, new Uint8Array(8), 0, 1)).toThrow(/memory of a batch/);
  batch.slot[0] = 1;
  expect(() => native.play(handle, batch.memory, 0, 1)).toThrow();
  native.close(handle);
  expect(() => native.figures(handle)).toThrow(/closed/);
});
