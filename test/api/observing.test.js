const diagnostics = require('node:diagnostics_channel');
const { inspect } = require('node:util');
const { defineModel, intact, weights } = require('../models/support');
const { inChild, runScript, standinEnv } = require('../support/child');
const { MiB, closePools, openPool, thrownBy, times, turn } = require('../support/pools');

afterEach(closePools);

/** A full 64 MiB pool in which one buffer of 24 MiB is stitched together from three holes. */
function stitchedPool() {
  const pool = openPool({ limit: '64MiB' });
  const all = times(8, () => pool.alloc('8MiB', { tag: 'weights' }));
  [1, 3, 5].forEach((i) => all[i].free());
  return { pool, stitched: pool.alloc('24MiB', { tag: 'kv' }) };
}

/** In 64 MiB, the first name is asleep and the second awake. The third was never used. */
async function poolOfModels(names = ['a', 'b', 'c']) {
  const pool = openPool({ limit: '64MiB' });
  const models = names.map((name) => weights(pool, name, 40));
  for (const model of models.slice(0, 2)) await model.use(() => pool.alloc('4MiB').free());
  return { pool, models };
}

const ODD_NAMES = ['__proto__', '</script>"=1+1\n\x1b[2J', '模型'];

describe('summary', () => {
  test('lists the models, those on the device first', async () => {
    const { pool, models } = await poolOfModels();
    expect(await models[1].use(() => pool.scope((scope) => scope.alloc('2MiB') && pool.summary())))
      .toMatchInlineSnapshot(`
     "vrampool on simulated (simulated:0), pages from 2 MiB
       allocated  42 MiB (peak 44 MiB)
       reserved   44 MiB (peak 44 MiB)
       limit      64 MiB, with room for 20 MiB in one buffer
       budgets    2 MiB
       device     20 MiB free of 64 MiB, 0 B used outside the pool
       counts     buffers 2, slabs 0, stitches 0, driver calls 20

       size                buffers    requested
       up to 16 MiB              1        2 MiB
       up to 256 MiB             1       40 MiB

       model             state     resident  running   saved  budget  loads  wakes
       b                 awake       40 MiB    2 MiB     0 B   4 MiB      1      0
       a                 asleep         0 B      0 B  40 MiB   4 MiB      1      0
       c                 unloaded       0 B      0 B     0 B     0 B      0      0"
    `);
  });

  test('stays short with many models, and keeps each name on its line', async () => {
    const { pool } = await poolOfModels(ODD_NAMES);
    times(100, (i) => weights(pool, `spare ${i}`, 1, { pinned: true }));
    const lines = pool.summary().split('\n');
    expect(lines.slice(-16, -12)).toEqual([
      expect.stringMatching(/^ {2}__proto__ +asleep /),
      expect.stringMatching(/^ {2}模型 +unloaded /),
      ...times(2, () => expect.stringMatching(/^ {2}spare \d +unloaded, pinned /)),
    ]);
    expect(lines.at(-17)).toMatch(/^ {2}<\/script>"=1\+1\\x0a\\x1b\[2J +awake /);
    expect(lines.at(-1)).toBe('  (87 more)');
  });

  test('gives totals, size classes and tags, and counts a stitched buffer once', () => {
    const { pool } = stitchedPool();
    expect(pool.summary()).toMatchInlineSnapshot(`
     "vrampool on simulated (simulated:0), pages from 2 MiB
       allocated  64 MiB (peak 64 MiB)
       reserved   64 MiB (peak 64 MiB)
       limit      64 MiB, with room for 0 B in one buffer
       device     0 B free of 64 MiB, 0 B used outside the pool
       counts     buffers 6, slabs 0, stitches 1, driver calls 87

       size                buffers    requested
       up to 16 MiB              5       40 MiB
       up to 256 MiB             1       24 MiB

       tag                 buffers    requested
       weights                   5       40 MiB
       kv                        1       24 MiB"
    `);
  });

  test('stays short, and keeps each tag on its line', () => {
    const pool = openPool();
    times(500, (i) => pool.alloc(i, { tag: `line\n${i}` }));
    const summary = pool.summary();
    expect(summary.split('\n').length).toBeLessThan(25);
    expect(summary).toMatch(/line\\x0a499 +1 +499 B[^]*\(the rest\) +492 /);
  });
});

test('a changed limit shows in the summary, the snapshot and the settings', async () => {
  const { pool } = await poolOfModels();
  for (const [mib, room] of [
    [48, 8],
    [16, 16],
    [60, 60],
  ]) {
    await pool.setLimit(mib * MiB);
    expect(pool.summary()).toContain(`limit      ${mib} MiB, with room for ${room} MiB`);
    expect(pool.snapshot().allocator_settings.limit).toBe(mib * MiB);
    expect([pool.config.limit, pool.stats().limitBytes]).toEqual([mib * MiB, mib * MiB]);
  }
});

test('any text is a tag', () => {
  const pool = openPool();
  const tags = ['__proto__', 'constructor', '</script>"=1+1\n', '缓存', 'a\0b', 'a'];
  tags.forEach((tag, i) => pool.alloc(i + 1, { tag }));
  const counted = Object.entries(pool.stats().tags).map(([tag, s]) => [tag, s.requestedBytes]);
  expect(counted.sort()).toEqual(tags.map((tag, i) => [tag, i + 1]).sort());
});

test('a tag for each request is counted, but not remembered without end', () => {
  const pool = openPool();
  times(10_000, (i) => pool.alloc(256, { tag: `request ${i}` }));
  const tags = Object.values(pool.stats().tags);
  expect(tags.length).toBeLessThanOrEqual(4097);
  expect(tags.reduce((sum, tag) => sum + tag.liveBuffers, 0)).toBe(10_000);
  expect(() => pool.setTagLimit('one more', MiB)).toThrow(/4096 tags/);
});

test('a buffer prints its size and place', () => {
  const buffer = openPool().alloc('3MiB');
  expect(inspect(buffer)).toBe(`DeviceBuffer <3 MiB, at 0x${buffer.address.toString(16)}>`);
  buffer.free();
  expect(inspect(buffer)).toBe('DeviceBuffer <3 MiB, released>');
});

describe('snapshot', () => {
  test('is versioned JSON that shows where a stitched buffer lies', () => {
    const { pool, stitched } = stitchedPool();
    const snapshot = pool.snapshot();
    expect(JSON.parse(JSON.stringify(snapshot))).toEqual(snapshot);
    expect(snapshot).toMatchObject({ version: 1, allocator_settings: pool.config });
    const pieces = snapshot.segments.flatMap((s) => s.blocks).filter((b) => b.tag === 'kv');
    const piece = {
      kind: 'stitched',
      size: 8 * MiB,
      buffer_address: Number(stitched.address),
      buffer_size: 24 * MiB,
    };
    expect(pieces).toMatchObject([piece, piece, piece]);
  });

  test("names each block's model, and lists the models that have no block", async () => {
    const { pool, models } = await poolOfModels(ODD_NAMES);
    await models[1].use(() => pool.alloc('2MiB', { tag: 'kv' }));
    pool.alloc('1MiB');
    const snapshot = JSON.parse(JSON.stringify(pool.snapshot()));
    expect(Object.entries(snapshot.models)).toMatchObject([
      [ODD_NAMES[0], { state: 'asleep', residentBytes: 0, savedBytes: 40 * MiB }],
      [ODD_NAMES[1], { state: 'awake', residentBytes: 40 * MiB, runningBytes: 2 * MiB }],
      [ODD_NAMES[2], { state: 'unloaded' }],
    ]);
    const live = snapshot.segments.flatMap((s) => s.blocks).filter((b) => b.kind === 'live');
    const rows = live.map((b) => [b.size / MiB, b.model, b.frames.map(({ name }) => name)]);
    expect(rows.sort()).toEqual([
      [1, null, ['(untagged)']],
      [2, ODD_NAMES[1], ['kv', ODD_NAMES[1]]],
      [40, ODD_NAMES[1], ['(untagged)', ODD_NAMES[1]]],
    ]);
    const total = (field) => snapshot.segments.reduce((sum, segment) => sum + segment[field], 0);
    const { allocatedBytes, reservedBytes } = pool.stats();
    expect([total('allocated_size'), total('total_size')]).toEqual([allocatedBytes, reservedBytes]);
  });

  // The viewer lists devices from device_traces, and finds a block by adding up the sizes before it.
  test("has what PyTorch's memory_viz reads", async () => {
    const { segments, device_traces } = await inChild(
      ({ getPool }) => {
        const pool = getPool(1);
        [100, '3MiB', '70KiB'].map((size) => pool.alloc(size, { tag: 'kv' }))[1].free();
        return pool.snapshot();
      },
      { env: standinEnv({ CUDA_STANDIN: 'devices=2' }) },
    );
    expect(device_traces).toEqual([[], []]);
    const active = [];
    for (const segment of segments) {
      expect(segment).toMatchObject({ device: 1, stream: 0 });
      let address = segment.address;
      for (const block of segment.blocks) {
        expect(block.address).toBe(address);
        address += block.size;
        if (block.state === 'active_allocated') active.push([block.requested_size, block.frames]);
      }
      expect(address).toBe(segment.address + segment.total_size);
    }
    const frames = [{ filename: 'vrampool', line: 0, name: 'kv' }];
    expect(active.sort()).toEqual([100, 70 * 1024].map((size) => [size, frames]));
  });
});

describe('diagnostics_channel', () => {
  let messages;
  const record = (message, name) => messages.push({ name, ...message });
  const CHANNELS = ['vrampool:grow', 'vrampool:out-of-memory'];
  beforeEach(async () => {
    await turn();
    messages = [];
    CHANNELS.forEach((name) => diagnostics.subscribe(name, record));
  });
  afterEach(() => CHANNELS.forEach((name) => diagnostics.unsubscribe(name, record)));

  test('gets growth and refusals after the call, even if the pool has closed since', async () => {
    const pool = openPool({ limit: '64MiB' });
    pool.alloc('8MiB');
    pool.alloc('16MiB');
    pool.tryAlloc('60MiB');
    const { message } = thrownBy(() => pool.alloc('50MiB'));
    pool.close();
    expect(messages).toEqual([]);
    await turn();
    expect(messages).toMatchObject([
      { name: 'vrampool:grow', bytes: 8 * MiB, reservedBytes: 8 * MiB },
      { name: 'vrampool:grow', bytes: 16 * MiB, reservedBytes: 24 * MiB },
      { name: 'vrampool:out-of-memory', error: { reason: 'limit', message } },
    ]);
    expect(messages.every((event) => event.pool === pool)).toBe(true);
  });

  test('gets a bounded backlog in which all growth is still counted', async () => {
    const pool = openPool({ limit: '64MiB' });
    times(3000, () => pool.alloc('2MiB').free() ?? pool.trim());
    await turn();
    expect(messages).toHaveLength(1024);
    expect(messages.reduce((sum, { bytes }) => sum + bytes, 0)).toBe(3000 * 2 * MiB);
  });
});

describe('the vrampool:model channel', () => {
  const subscribers = [];
  function listen(subscriber) {
    subscribers.push(subscriber);
    diagnostics.subscribe('vrampool:model', subscriber);
  }
  afterEach(() => {
    for (const each of subscribers.splice(0)) diagnostics.unsubscribe('vrampool:model', each);
  });

  test("tells each step of a model's life, in order", async () => {
    const messages = [];
    listen((message) => messages.push(message));
    const { pool, models } = await poolOfModels();
    await models[0].wake();
    await models[0].unload();
    await models[1].close();
    const eventsOf = (name) => messages.filter((m) => m.model === name).map((m) => m.event);
    expect(['a', 'b', 'c'].map(eventsOf)).toEqual([
      ['load', 'sleep', 'wake', 'unload'],
      ['load', 'sleep', 'unload', 'close'],
      [],
    ]);
    expect(messages.every((message) => message.pool === pool)).toBe(true);
    const woke = messages.find(({ event }) => event === 'wake');
    expect(woke.durationMs).toBeGreaterThan(0);
  });

  const EVENTS = ['load', 'sleep', 'wake', 'unload', 'close'];
  const CALLS = ['use', 'wake', 'sleep', 'unload', 'close'];
  test.each(EVENTS.flatMap((event) => CALLS.map((call) => [event, call])))(
    'at %s, a subscriber may call %s',
    async (when, call) => {
      const pool = openPool({ backend: 'host', limit: '16MiB' });
      const [a, b] = ['a', 'b'].map((name) => weights(pool, name, 10));
      // Only a closed model may refuse.
      const orClosed = (error) => (error.code === 'ERR_VRAMPOOL_CLOSED' ? true : error);
      let called;
      listen(({ model, event }) => {
        if (model !== 'a' || event !== when) return;
        pool.summary();
        called ??= (call === 'use' ? intact(a) : a[call]().then(() => true)).catch(orClosed);
      });
      const results = [];
      for (const model of [a, b, a]) results.push(await intact(model).catch(orClosed));
      await a.close();
      expect([...results, await called, await intact(b)]).toEqual(times(5, () => true));
      expect(pool.stats()).toMatchObject({ allocatedBytes: 10 * MiB, budgetBytes: 0 });
    },
  );

  test('a subscriber that throws gets an uncaught exception, and the models go on', async () => {
    const result = await inChild(async ({ createPool }) => {
      const { intact, weights } = require('./test/models/support');
      const thrown = new Set();
      process.on('uncaughtException', ({ message }) => thrown.add(message));
      require('node:diagnostics_channel').subscribe('vrampool:model', ({ event }) => {
        throw new Error(event);
      });
      const pool = createPool({ backend: 'host', limit: '16MiB' });
      const [a, b] = ['a', 'b'].map((name) => weights(pool, name, 10));
      const served = await Promise.all([a, b].map(intact));
      served.push(await intact(a), await intact(b));
      await a.close();
      await new Promise(setImmediate);
      return { served, thrown: [...thrown].sort() };
    });
    expect(result).toEqual({ served: times(4, () => true), thrown: EVENTS.toSorted() });
  });
});

describe('debug', () => {
  const env = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '32MiB', VRAMPOOL_DEBUG: '1' };

  test.each(['at exit', 'when the pool closed'])(
    "reports what a lease leaked %s, and none of the models' resident buffers",
    async (moment) => {
      const { stderr } = await runScript(
        async ({ createPool }, close) => {
          const { defineModel } = require('./dist/api/models');
          const pool = createPool();
          const load = async () => void [pool.alloc('8MiB'), await pool.acquire(['8MiB'])];
          const [a, b] = ['a', 'b'].map((name) => defineModel(name, { pool, load }));
          await a.use(() => void pool.alloc('2MiB'), { resident: true });
          await b.use(function leaky() {
            globalThis.kept = pool.alloc('1MiB');
          });
          globalThis.gc();
          await new Promise((resolve) => setTimeout(resolve, 20));
          if (close) pool.close();
        },
        { env, args: [moment !== 'at exit'], nodeFlags: ['--expose-gc'] },
      );
      expect(stderr).toMatch(`Not freed ${moment}:\n1 MiB in 1 buffer, allocated\n    at leaky`);
      expect(stderr.match(/ in \d+ buffer/g)).toHaveLength(1);
    },
  );

  test('does not count a sleeping model among what the thread holds', async () => {
    const pool = openPool({ limit: '32MiB', debug: true });
    const model = defineModel('a', { pool, load: () => pool.alloc('16MiB') });
    await model.wake();
    await model.sleep();
    expect(thrownBy(() => pool.alloc('1GiB')).message).not.toContain('This thread holds');
  });
});
