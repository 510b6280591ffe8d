// A member for groups.js. Its argument is the root of the package to measure.
const { setTimeout: sleep } = require('node:timers/promises');
const root = process.argv[2];
const { createPool } = require(root);
const { defineModel } = require(`${root}/dist/api/models`);

let pool;

const tasks = {
  join(group) {
    pool = createPool({ backend: 'simulated', limit: '64MiB', group });
  },

  /** Only one request fits at a time, so each is handed from member to member. */
  async request(count) {
    const before = process.cpuUsage();
    for (let i = 0; i < count; i++) await pool.admit('40MiB', () => sleep(1));
    const { user, system } = process.cpuUsage(before);
    return user + system;
  },

  /** Each load fits alone, and no two fit together. Gives how many were refused. */
  async load(count) {
    let [refused, last] = [0, undefined];
    async function load() {
      for (let part = 0; part < 4; part++) {
        pool.alloc('10MiB');
        if (part === 1) await sleep(1);
      }
    }
    for (let i = 0; i < count; i++) {
      const model = defineModel(`m${i}`, { pool, load });
      await model.wake().catch(() => refused++);
      await last?.close();
      last = model;
    }
    await last.close();
    return refused;
  },
};

process.on('message', async ([task, argument]) => process.send([await tasks[task](argument)]));
