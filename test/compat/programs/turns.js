// Writes turns.csv: a group member's trace, with budgets and models.
const fs = require('node:fs');
const path = require('node:path');
const { createPool } = require('vrampool');
const { defineModel } = require('vrampool/models');

async function main() {
  const group = path.resolve('turns.group');
  const pool = createPool({ backend: 'simulated', limit: '256MiB', trace: 'member.csv', group });
  const define = (name, options) =>
    defineModel(name, { pool, load: () => pool.alloc('40MiB'), ...options });
  const [chat, ranker, guard] = [
    define('chat'),
    define('ranker'),
    define('guard', { pinned: true }),
  ];
  const work = () => pool.scope((scope) => scope.alloc('8MiB').byteLength);

  await pool.admit('8MiB', work, { tag: 'batch' });
  await guard.use(work, { size: '8MiB' });
  await chat.use(() => pool.alloc('4MiB'), { resident: true, size: '4MiB' });
  await chat.sleep();
  await ranker.use(work, { size: '8MiB' });
  await ranker.unload();
  await pool.setLimit('128MiB');
  await chat.use(work, { size: '8MiB' });
  for (const model of [chat, guard]) await model.close();
  pool.close();
  fs.renameSync(pool.config.trace, 'turns.csv');
}

main();
