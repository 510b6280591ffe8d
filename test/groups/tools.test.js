// Seeing a group: statistics, the summary, metrics, status and traces.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const { createInterface } = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');
const { Registry } = require('prom-client');
const { registerMetrics } = require('../../dist/prometheus');
const { intact, weights } = require('../models/support');
const { ROOT, cleanEnv, runNode } = require('../support/child');
const { MiB, thrownBy, times } = require('../support/pools');
const { cleanUp, fileOf, member, processMember, until, variables } = require('./support');

afterEach(cleanUp);

const NAME = 'a\u001b[2J\n"é"';
const cli = (args, env) => runNode(['dist/tools/cli/main.js', ...args], { env });
const json = async (args, env) => JSON.parse((await cli([...args, '--json'], env)).stdout);

async function withNeighbour() {
  const child = processMember({ VRAMPOOL_RESERVE: '2MiB' });
  await child.run(async ({ alloc }, { defineModel }, name) => {
    alloc('4MiB');
    await defineModel(name, { load: () => alloc('16MiB') }).use(() => undefined);
  }, NAME);
  const pool = member();
  pool.alloc('8MiB');
  const neighbour = {
    pid: child.pid,
    self: false,
    responsive: true,
    reservedBytes: 20 * MiB,
    keptBytes: 4 * MiB,
    waitingBytes: 0,
    reserveBytes: 2 * MiB,
    limitBytes: 64 * MiB,
    models: [{ name: NAME, state: 'awake', deviceBytes: 16 * MiB }],
  };
  return { pool, neighbour };
}

test('statistics, the summary, errors and metrics show who holds what', async () => {
  const { pool, neighbour } = await withNeighbour();
  await until(() => pool.stats().group.members[1].models[0]?.state === 'awake');
  expect(pool.stats().group).toEqual({
    name: fileOf(),
    device: 'host',
    limitBytes: 64 * MiB,
    reservedBytes: 28 * MiB,
    members: [expect.objectContaining({ pid: process.pid, self: true }), neighbour],
  });
  expect(pool.stats().largestAllocatableBytes).toBe(36 * MiB);

  const [summary, { message }] = [pool.summary(), thrownBy(() => pool.alloc('54MiB'))];
  expect(summary).toContain('holds 28 MiB of 64 MiB');
  expect(summary).toMatch(new RegExp(`${neighbour.pid} +20 MiB +0 B +a\\\\x1b`));
  expect(message).toContain('with 16 MiB in the model "a');
  expect(summary + message).not.toContain('\u001b');

  const registry = new Registry();
  registerMetrics(registry, pool);
  const metrics = await registry.metrics();
  expect(metrics).toMatch(new RegExp(`^vrampool_group_reserved_bytes{.*} ${28 * MiB}$`, 'm'));
  expect(metrics).toMatch(new RegExp(`member_reserved.*member="${neighbour.pid}".* ${20 * MiB}`));
});

test('status lists the members and their models, and joins nothing', async () => {
  expect(await cli(['status', fileOf()])).toMatchObject({ status: 2 });
  expect(fs.existsSync(fileOf())).toBe(false);
  member().close();
  expect(await cli(['status', fileOf()])).toMatchObject({ status: 1 });

  const { neighbour } = await withNeighbour();
  const { groups } = await json(['status'], variables());
  expect(groups).toMatchObject([{ reservedBytes: 28 * MiB, members: [neighbour, {}] }]);
  const { stdout, status } = await cli(['status', fileOf()]);
  expect(status).toBe(0);
  expect(stdout).toMatch(new RegExp(`${neighbour.pid} +20 MiB +4 MiB +2 MiB +64 MiB`));
  expect(stdout).toMatch(/ "a.*" +awake +16 MiB +0 B +0 +0.00 s$/m);
  expect(stdout).not.toContain('\u001b');
});

test('status shows where each model is, and what each queue waits for', async () => {
  const [a, b] = times(2, member);
  const model = weights(a, 'chat', 40);
  await model.wake();
  await model.sleep();
  await model.wake();
  b.alloc('34MiB');
  for (const pool of [a, b, b]) pool.acquire(['32MiB']).catch(() => undefined);
  await until(() => b.stats().queue.waitingFor === 'buffers');

  const { totalSleepMs, totalWakeMs } = a.stats().models.chat;
  const chat = { state: 'asleep', deviceBytes: 30 * MiB, savedBytes: 10 * MiB, wakes: 1 };
  expect((await json(['status', fileOf()])).groups[0].members).toMatchObject([
    {
      queueDepth: 1,
      waitingFor: 'member',
      models: [{ ...chat, movingMs: expect.closeTo(totalSleepMs + totalWakeMs, 2) }],
    },
    { queueDepth: 2, waitingFor: 'buffers', models: [] },
  ]);
  const { stdout } = await cli(['status', fileOf()]);
  expect(stdout).toMatch(/ 1 +member\n.* 2 +buffers\n/);
  expect(stdout).toMatch(/"chat" +asleep +30 MiB +10 MiB +1 +\d+\.\d\d s/);
});

test('status counts the models that it has no room for', async () => {
  const pool = member();
  times(70, (i) => weights(pool, `m${i}`, 1));
  expect((await cli(['status', fileOf()])).stdout).toMatch(/"m63".*\n.* and 6 more\n$/);
  expect(pool.stats().group.members[0].models).toHaveLength(16);
});

test('status --watch follows a group, and ends when its reader leaves', async () => {
  member().close();
  const args = ['dist/tools/cli/main.js', 'status', fileOf(), '--watch', '--json'];
  const child = spawn(process.execPath, args, { cwd: ROOT, env: cleanEnv() });
  const lines = createInterface(child.stdout);
  const next = async () => JSON.parse(await once(lines, 'line')).groups;
  try {
    expect(await next()).toEqual([]);
    member().alloc('8MiB');
    await until(async () => (await next())[0]?.reservedBytes === 8 * MiB);
  } finally {
    child.stdout.destroy();
  }
  expect(await once(child, 'exit')).toEqual([0, null]);
});

describe('traces', () => {
  const traced = (options) => member({ trace: fileOf('trace.csv'), limit: '256MiB', ...options });

  test('are merged by their times, and a member that has ended holds nothing', async () => {
    const pools = times(2, traced);
    for (const pool of pools) await intact(weights(pool, 'model', 8));
    for (const pool of [...pools, ...pools]) {
      await sleep(3);
      await pool.admit('32MiB', (scope) => void scope.alloc('32MiB'));
    }
    pools[0].close();
    await sleep(3);
    pools.push(traced());
    pools[2].alloc('36MiB');
    await sleep(3);
    for (const pool of pools) pool.close();

    const files = pools.map(({ config }) => config.trace);
    expect(files[0]).toBe(fileOf(`trace.${process.pid}.csv`));
    // The commands must not join the group, where this member leaves them no room.
    member({ backend: 'simulated' }).alloc('64MiB');
    const [tuned, report, failed] = await Promise.all([
      json(['tune', ...files], { VRAMPOOL_GROUP: fileOf() }),
      json(['report', ...files, '-o', fileOf('report.html')]),
      cli(['replay', ...files, '--limit', '30MiB']),
    ]);
    expect(tuned.after).toMatchObject({ completed: true, peakRequestedBytes: 48 * MiB });
    expect(tuned.variables.VRAMPOOL_RESERVE).toBe('0');
    expect(report).toMatchObject({ completed: true, peakRequestedBytes: 48 * MiB });
    expect(fs.readFileSync(fileOf('report.html'), 'utf8')).toContain(`model (${process.pid}-2)`);
    expect(failed.stdout).toContain(`in ${files[0]}`);
  });

  test('keep their own budgets and lines, however long a member was idle', async () => {
    const idle = times(10_001, (i) => `# time: ${10 + i}`).join('\r\n');
    const rows = [
      `# time: 1\nadmit,1,8388608,,\nfor,1,,,\n# time: 3\nalloc,1,8388608,0,\n${idle}`,
      '# time: 2,,,,\nalloc,1,8388608,0,\n# time: 4\nalloc,2,1,0,\n# time: 5',
    ];
    const files = ['a.csv', 'b.csv'].map(fileOf);
    files.forEach((file, i) => fs.writeFileSync(file, `op,id,bytes,stream,tag\n${rows[i]}\n`));
    const { failure } = await json(['replay', ...files, '--limit', '16MiB']);
    expect(failure).toMatchObject({ file: files[1], line: 5, bytes: 1 });
    expect(await json(['replay', files[0]])).toMatchObject({ completed: true, events: 1 });
  });

  test('without times do not go together', async () => {
    const files = ['a.csv', 'b.csv'].map(fileOf);
    for (const file of files) fs.writeFileSync(file, 'op,id,bytes\nalloc,1,256\n');
    expect(await json(['tune', ...files])).toMatchObject({
      error: { message: expect.stringContaining('has no times') },
    });
  });
});
