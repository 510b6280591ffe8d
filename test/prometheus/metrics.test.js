const { AggregatorRegistry, Gauge, Registry } = require('prom-client');
const { createPool } = require('../..');
const { registerMetrics } = require('../../dist/prometheus');
const { env } = require('../driver/standin');
const { weights } = require('../models/support');
const { inChild } = require('../support/child');

const MiB = 2 ** 20;
const LABELS = 'pool="default",device="simulated"';
const invalid = (pattern) =>
  expect.objectContaining({
    code: 'ERR_VRAMPOOL_INVALID_ARGUMENT',
    message: expect.stringMatching(pattern),
  });

let pools = [];
let registry;
let pool;

function openPool() {
  pools.push(createPool({ backend: 'simulated', limit: '64MiB' }));
  return pools.at(-1);
}

/** The values by series, as the text format has them. */
async function scrape() {
  const lines = (await registry.metrics()).split('\n').filter((line) => /^[^#]/.test(line));
  const series = lines.map((line) => /^(\w+\{.*\}) (\S+)$/s.exec(line));
  return new Map(series.map(([, name, value]) => [name, Number(value)]));
}

async function valueOf(name, labels = '') {
  return (await scrape()).get(`vrampool_${name}{${LABELS}${labels}}`);
}

beforeEach(() => {
  registry = new Registry();
  pool = openPool();
});

afterEach(() => {
  for (const each of pools) each.close();
  pools = [];
});

test("each scrape has the pool's current figures", async () => {
  registerMetrics(registry, pool);
  const buffer = pool.alloc(10 * MiB - 1, { tag: 'kv' });
  expect(() => pool.alloc('1GiB')).toThrow(/limit/);
  expect(await valueOf('requested_bytes')).toBe(10 * MiB - 1);
  expect(await valueOf('allocated_bytes')).toBe(10 * MiB);
  expect(await valueOf('reserved_bytes')).toBe(pool.stats().reservedBytes);
  expect(await valueOf('limit_bytes')).toBe(64 * MiB);
  expect(await valueOf('driver_calls_total')).toBe(pool.stats().driverCalls);
  expect(await valueOf('out_of_memory_errors_total')).toBe(1);
  expect(await valueOf('tag_allocated_bytes', ',tag="kv"')).toBe(10 * MiB);
  expect(await valueOf('tag_limit_bytes', ',tag="kv"')).toBeUndefined();

  buffer.free();
  pool.setTagLimit('other', '8MiB');
  expect(await valueOf('allocated_bytes')).toBe(0);
  expect(await valueOf('peak_allocated_bytes')).toBe(10 * MiB);
  expect(await valueOf('tag_allocated_bytes', ',tag="kv"')).toBeUndefined();
  expect(await valueOf('tag_limit_bytes', ',tag="other"')).toBe(8 * MiB);
});

test('a scrape reads the statistics once', async () => {
  registerMetrics(registry, pool);
  const stats = jest.spyOn(pool, 'stats');
  await scrape();
  expect(stats).toHaveBeenCalledTimes(1);
});

test('the queue is reported, in seconds', async () => {
  registerMetrics(registry, pool);
  const hog = pool.alloc('64MiB');
  const waiter = pool.acquire(['4MiB']);
  await expect(pool.acquire(['4MiB'], { timeout: 1 })).rejects.toThrow(/./);
  expect(await valueOf('queue_depth')).toBe(1);
  expect(await valueOf('queue_waiting_bytes')).toBe(4 * MiB);
  expect(await valueOf('queue_waiting_for', ',cause="buffers"')).toBe(1);
  expect(await valueOf('queue_waiting_for', ',cause="work"')).toBe(0);
  hog.free();
  await waiter;
  expect(await valueOf('queue_waiting_for', ',cause="buffers"')).toBe(0);
  expect(await valueOf('queue_depth')).toBe(0);
  expect(await valueOf('queue_requests_total', ',outcome="admitted"')).toBe(1);
  expect(await valueOf('queue_requests_total', ',outcome="timed_out"')).toBe(1);
  expect(await valueOf('queue_waits_total')).toBe(1);
  expect(await valueOf('queue_wait_seconds_total')).toBe(pool.stats().queue.totalWaitMs / 1000);
});

test('a changed limit is reported', async () => {
  registerMetrics(registry, pool);
  pool.reserve('48MiB');
  await pool.setLimit('32MiB');
  for (const name of ['limit_bytes', 'reserve_floor_bytes', 'reserved_bytes']) {
    expect(await valueOf(name)).toBe(32 * MiB);
  }
});

test('models are reported until they close', async () => {
  registerMetrics(registry, pool);
  const [a, b] = [weights(pool, 'a', 40, { limit: '60MiB' }), weights(pool, 'b', 40)];
  const seriesOf = async (model) => {
    const own = [...(await scrape())].filter(([series]) => series.includes(`model="${model}"`));
    const short = (series) => series.replace(/^vrampool_model_|\{.*model="."|\}$|"/g, '');
    return Object.fromEntries(own.map(([series, value]) => [short(series), value]));
  };
  expect(await seriesOf('a')).toMatchObject({ 'state,state=unloaded': 1, limit_bytes: 60 * MiB });

  await a.use(() => pool.alloc('4MiB').free());
  const running = await b.use(() => pool.scope((scope) => scope.alloc('2MiB') && seriesOf('b')));
  expect(running).toMatchObject({ resident_bytes: 40 * MiB, running_bytes: 2 * MiB, leases: 1 });
  expect(running).not.toHaveProperty('limit_bytes');
  await a.sleep(); // A sleep is counted at its end.
  const { totalLoadMs, totalSleepMs } = pool.stats().models.a;
  expect(await seriesOf('a')).toEqual({
    'state,state=unloaded': 0,
    'state,state=loading': 0,
    'state,state=awake': 0,
    'state,state=asleep': 1,
    resident_bytes: 0,
    running_bytes: 0,
    saved_bytes: 40 * MiB,
    budget_bytes: 4 * MiB,
    limit_bytes: 60 * MiB,
    leases: 0,
    'events_total,event=load': 1,
    'events_total,event=sleep': 1,
    'events_total,event=wake': 0,
    'event_seconds_total,event=load': totalLoadMs / 1000,
    'event_seconds_total,event=sleep': totalSleepMs / 1000,
    'event_seconds_total,event=wake': 0,
  });

  await a.close();
  expect(await seriesOf('a')).toEqual({});
  expect(await seriesOf('b')).toMatchObject({ 'state,state=awake': 1 });
});

test.each([
  ['</script>"=1+1\nvrampool_slabs 9', String.raw`</script>\"=1+1\nvrampool_slabs 9`],
  ['C:\\new\\', 'C:\\\\new\\\\'],
  ['__proto__', '__proto__'],
  ['模型 $& {}', '模型 $& {}'],
])('the tag or model %j stays text', async (tag, escaped) => {
  registerMetrics(registry, pool);
  pool.alloc(256, { tag });
  expect(await valueOf('tag_live_buffers', `,tag="${escaped}"`)).toBe(1);
  const { values } = await registry.getSingleMetric('vrampool_tag_live_buffers').get();
  expect(values.map(({ labels }) => labels.tag)).toEqual([tag]);
  weights(pool, tag, 1);
  expect(await valueOf('model_state', `,model="${escaped}",state="unloaded"`)).toBe(1);
});

test('names follow the conventions, and the manual lists each', async () => {
  registerMetrics(registry, pool);
  const manual = require('node:fs').readFileSync(`${__dirname}/../../docs/monitoring.md`, 'utf8');
  for (const { name, type } of await registry.getMetricsAsJSON()) {
    expect(name).toMatch(/^vrampool(_[a-z]+)+$/);
    expect(name).not.toMatch(/_(ms|mb|mib|count|sum|bucket)(_total)?$/);
    expect(type).toBe(name.endsWith('_total') ? 'counter' : 'gauge');
    expect(manual).toContain(`\`${name.replace('vrampool_', '')}\``);
  }
});

test('an OpenMetrics registry works, also for a pool that joins after a scrape', async () => {
  registry.setContentType(Registry.OPENMETRICS_CONTENT_TYPE);
  registerMetrics(registry, pool);
  await scrape();
  registerMetrics(registry, openPool(), { name: 'late' });
  expect(await valueOf('out_of_memory_errors_total')).toBe(0);
});

test("a cluster sums its processes' pools, but not their one device", async () => {
  registerMetrics(registry, pool);
  const one = await registry.getMetricsAsJSON();
  registry = AggregatorRegistry.aggregate([one, one]);
  expect(await valueOf('limit_bytes')).toBe(128 * MiB);
  expect(await valueOf('device_capacity_bytes')).toBe(64 * MiB);
});

describe('several pools', () => {
  const names = async () =>
    [...(await scrape()).keys()].flatMap(
      (key) => /^vrampool_slabs\{pool="(\w+)"/.exec(key)?.[1] ?? [],
    );

  test('are told apart by name, and leave when closed or removed', async () => {
    const [second, third] = [openPool(), openPool()];
    registerMetrics(registry, pool);
    registerMetrics(registry, second, { name: 'second' });
    const remove = registerMetrics(registry, third, { name: 'third' });
    expect(await names()).toEqual(['default', 'second', 'third']);
    second.close();
    remove();
    expect(await names()).toEqual(['default']);
    pool.close();
    expect((await scrape()).size).toBe(0);
  });

  test("a closed pool's name is free, and its remover leaves the successor alone", async () => {
    const remove = registerMetrics(registry, pool);
    pool.close();
    registerMetrics(registry, openPool());
    remove();
    expect(await names()).toEqual(['default']);
  });

  test('registering twice is harmless, also after clear() or in another registry', async () => {
    registerMetrics(registry, pool);
    registerMetrics(registry, pool);
    registerMetrics(new Registry(), pool);
    expect(await names()).toEqual(['default']);
    registry.clear();
    registerMetrics(registry, pool);
    expect(await names()).toEqual(['default']);
  });

  test('cannot share a name, and one cannot count twice', async () => {
    registerMetrics(registry, pool);
    expect(() => registerMetrics(registry, openPool())).toThrow(invalid(/a name of its own/));
    expect(() => registerMetrics(registry, pool, { name: 'b' })).toThrow(invalid(/as 'default'/));
    expect(await names()).toEqual(['default']);
  });
});

test('bad arguments are refused, and nothing is registered', () => {
  expect(() => registerMetrics(pool, registry)).toThrow(invalid(/prom-client's Registry/));
  expect(() => registerMetrics(registry)).toThrow(invalid(/pool must be a Pool/));
  expect(() => registerMetrics(registry, pool, { name: '' })).toThrow(invalid(/name must be/));
  expect(() => registerMetrics(registry, pool, { prefix: 'a' })).toThrow(invalid(/'prefix'/));
  new Gauge({ name: 'vrampool_stitches', help: 'Of the application.', registers: [registry] });
  expect(() => registerMetrics(registry, pool)).toThrow(
    invalid(/another metric vrampool_stitches/),
  );
  pool.close();
  expect(() => registerMetrics(registry, pool)).toThrow(/closed/);
  expect(registry.getMetricsAsArray()).toHaveLength(1);
});

test('a faulted GPU still answers a scrape, and says so', async () => {
  const text = await inChild(
    (vrampool) => {
      const { register } = require('prom-client');
      const gpu = vrampool.createPool({ backend: 'cuda', device: 1 });
      require('./dist/prometheus').registerMetrics(register, gpu);
      const buffer = gpu.alloc(256);
      require('./test/driver/standin').faultDevice(700, 1);
      require('node:assert').throws(() => buffer.read(new Uint8Array(1)));
      return register.metrics();
    },
    { env: env({ devices: 2 }) },
  );
  expect(text).toContain('vrampool_device_faulted{pool="default",device="cuda:1"} 1\n');
});
