// Members of one group: their limit, their turns, their statistics and the status command.
const { fork, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { createPool, getPool } = require('vrampool');
const { defineModel } = require('vrampool/models');
const { pick, printMetrics, printShape, printValues } = require('../facts');

const MiB = 2 ** 20;
const group = path.resolve('api.group');
const program = path.join('node_modules/vrampool', require('vrampool/package.json').bin.vrampool);
const run = (...args) => spawnSync(process.execPath, [program, ...args], { encoding: 'utf8' });

/** The other member. It answers each message with a byte of its model. */
function serve() {
  const load = () => {
    const buffer = getPool().alloc('40MiB');
    buffer.fill(7);
    return buffer;
  };
  const model = defineModel('chat', { load });
  process.on('message', async () => {
    process.send(await model.use((buffer) => buffer.read(new Uint8Array(1), '39MiB')[0]));
  });
}

async function main() {
  const variables = {
    VRAMPOOL_BACKEND: 'host',
    VRAMPOOL_GROUP: group,
    VRAMPOOL_LIMIT: '64MiB',
    VRAMPOOL_TRACE: 'server.csv',
  };
  Object.assign(process.env, variables);
  const other = fork(__filename, ['serve']);
  const ask = async () => {
    other.send('use');
    return (await once(other, 'message'))[0];
  };
  await ask();
  const pool = createPool({ limit: '128MiB' });
  // A member's models reach the others a moment after they have changed.
  const isListed = ({ models }) => models.some(({ state }) => state === 'awake');
  while (!pool.stats().group.members.some(isListed)) await sleep(5);
  const status = run('status', group, '--json');
  printValues('status', [status.status, typeof JSON.parse(status.stdout)]);
  printValues('status shows the model', run('status').stdout.includes('chat'));

  const figures = pool.stats().group;
  printShape('group', figures);
  printValues('group', { ...pick(figures, 'device', 'limitBytes'), name: figures.name === group });
  const member = figures.members.find(({ pid }) => pid === other.pid);
  printValues('the other member', pick(member, 'self', 'limitBytes'));
  printValues('its model', member.models[0]);
  printValues(
    'this member',
    pick(
      figures.members.find(({ self }) => self),
      'limitBytes',
    ),
  );
  await printMetrics(pool, /^vrampool_group_/, ['group', 'member']);

  const [buffer] = await pool.acquire(['48MiB']);
  printValues('the limit holds for both', pool.stats().group.reservedBytes <= 64 * MiB);
  buffer.free();
  printValues('the evicted model gives', await ask());
  const outsider = createPool({ group: null, trace: null });
  printValues('outside', [outsider.stats().group, outsider.alloc('48MiB').byteLength]);

  other.disconnect();
  await once(other, 'exit');
  printValues('after the other has ended', (await pool.acquire(['60MiB'])).length);
  pool.close();
  printValues('status without members', run('status', group).status);

  for (const name of Object.keys(variables)) delete process.env[name];
  const traces = [process.pid, other.pid].map((pid) => `server.${pid}.csv`);
  printValues(
    "replay of the members' traces",
    run('replay', ...traces, '--limit', '256MiB').status,
  );
}

if (process.argv[2] === 'serve') serve();
else main();
