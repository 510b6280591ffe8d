// The Prometheus endpoint of `vrampool run`.
const { once } = require('node:events');
const { createServer } = require('node:net');
const { Registry } = require('prom-client');
const { metricsText } = require('../../dist/prometheus/text');
const { registerMetrics } = require('../../dist/prometheus');
const { callSource } = require('../support/child');
const { closePools, openPool } = require('../support/pools');
const { filesOf, nodeCalling, run, startRun } = require('./support');

const MiB = 2 ** 20;
afterEach(closePools);

/** Scrapes until the members that have allocated are these many. */
async function scrapeOf(port, members) {
  for (;;) {
    const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    const series = [...text.matchAll(/^vrampool_allocated_bytes\{.*member="(\d+)"\} (\d+)$/gm)];
    const allocated = Object.fromEntries(series.map(([, pid, bytes]) => [pid, bytes / MiB]));
    if (series.length === members) return { text, allocated };
    await require('node:timers/promises').setTimeout(20);
  }
}

test('it reports each member, also one that is blocked or allocated in a worker', async () => {
  const inWorker = callSource(({ alloc }) => {
    alloc('8MiB');
    console.log(process.pid);
    setInterval(() => {}, 1000);
  });
  const command = nodeCalling(({ alloc }, source) => {
    alloc('4MiB');
    const other = `new worker_threads.Worker(${JSON.stringify(source)}, { eval: true })`;
    const stdio = ['ignore', 'inherit', 'inherit'];
    console.log(`${process.pid} ${process.env.VRAMPOOL_GROUP}`);
    require('node:child_process').spawn(process.execPath, ['-e', other], { stdio });
    require('node:fs').readFileSync(0);
  }, inWorker);
  const { child, nextLine, ended } = startRun(['--limit', '64MiB', '--metrics', '0'], command);
  const [port] = /\d+/.exec(await nextLine('stderr'));
  const [blocked, group] = (await nextLine()).split(' ');
  const other = await nextLine();

  const { text, allocated } = await scrapeOf(port, 2);
  expect(allocated).toEqual({ [blocked]: 4, [other]: 8 });
  expect(text).toContain(`\nvrampool_group_members{device="host",group="${group}"} 2\n`);
  const listening = `0100007F:${Number(port).toString(16).toUpperCase().padStart(4, '0')} 00000000:`;
  expect(require('node:fs').readFileSync('/proc/net/tcp', 'utf8')).toContain(listening);

  process.kill(Number(other), 'SIGKILL');
  expect((await scrapeOf(port, 1)).allocated).toEqual({ [blocked]: 4 });
  child.stdin.end();
  expect(await ended).toMatchObject({ status: 0, stderr: expect.stringMatching(/^.*\n$/) });
  expect(filesOf(group)).toEqual([]);
});

test('a port that is taken starts nothing', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const result = await run(['--metrics', `127.0.0.1:${server.address().port}`], ['echo']);
  server.close();
  expect(result).toMatchObject({ status: 2, stdout: '' });
  expect(result.stderr).toMatch(/--metrics cannot listen .* address already in use/);
});

test("its text is prom-client's with a member label, for any name", async () => {
  const pool = openPool({ backend: 'simulated', limit: '8MiB' });
  pool.alloc(1, { tag: 'a "b" \\n\n} 1' });
  const registry = new Registry();
  registerMetrics(registry, pool);
  const ours = metricsText([{ pid: 9, device: pool.device, stats: pool.stats() }], []);
  const linesOf = (text) => text.split('\n').filter(Boolean).sort();
  expect(linesOf(ours.replaceAll(',member="9"', ''))).toEqual(linesOf(await registry.metrics()));
});

test('it tells what a queue waits for', async () => {
  const command = nodeCalling(async ({ alloc, getPool }) => {
    const buffer = alloc('40MiB');
    const waiter = getPool().acquire(['40MiB']);
    require('node:fs').readFileSync(0);
    buffer.free();
    await waiter;
  });
  const { child, nextLine, ended } = startRun(['--limit', '64MiB', '--metrics', '0'], command);
  const [port] = /\d+/.exec(await nextLine('stderr'));
  const waits = /^vrampool_queue_waiting_for\{.*cause="buffers"\} 1$/m;
  while (!waits.test((await scrapeOf(port, 1)).text));
  child.stdin.end();
  expect(await ended).toMatchObject({ status: 0 });
});
