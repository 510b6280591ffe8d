// Whose work an addon's allocations count as.
const { inChild } = require('../support/child');

const MiB = 2 ** 20;
const env = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '100MiB' };

test("an addon draws on its caller's budget, or else on one of its own thread", async () => {
  const undrawn = await inChild(
    async ({ getPool, stats }) => {
      const addon = require('./test/capi/connect')('host');
      const { MiB, gate, turn } = require('./test/support/pools');
      const [seen, end] = [[], gate()];
      const note = () => seen.push(stats().budgetBytes / MiB);
      const large = getPool().admit('60MiB', () => end);
      await getPool().admit('10MiB', async () => (await turn(), addon.alloc(4 * MiB), note()));
      note();
      addon.alloc(8 * MiB);
      note();
      addon.allocOnThread(2 * MiB);
      note();
      end.open();
      await large;
      return seen;
    },
    { env },
  );
  expect(undrawn).toEqual([66, 60, 52, 52]);
});

test('what it allocates in a load, on any thread, sleeps and wakes with the model', async () => {
  const result = await inChild(
    async ({ stats }) => {
      const { defineModel } = require('./dist/api/models');
      const addon = require('./test/capi/connect')('host');
      const { MiB, turn } = require('./test/support/pools');
      const models = [1, 2, 3].map((byte) =>
        defineModel(`m${byte}`, {
          async load() {
            await turn();
            const addresses = [addon.alloc(20 * MiB), addon.allocOnThread(20 * MiB)];
            if (addresses[1] === 0n) throw (addon.free(addresses[0]), new Error('No memory.'));
            addresses.forEach((address) => addon.fill(address, byte, 20 * MiB));
            return addresses;
          },
          unload: (addresses) => addresses.forEach((address) => addon.free(address)),
        }),
      );
      const whole = [];
      for (const i of [0, 1, 2, 0, 1, 2]) {
        const check = (all) => all.every((address) => addon.holds(address, i + 1, 20 * MiB));
        whole.push(await models[i].use(check));
      }
      await models[0].sleep();
      const figures = stats().models;
      for (const model of models) await model.close();
      return { whole, figures, left: stats().allocatedBytes };
    },
    { env },
  );
  expect(result.whole).toEqual(Array(6).fill(true));
  expect(result.figures.m1).toMatchObject({ state: 'asleep', savedBytes: 40 * MiB, wakes: 1 });
  expect(result.left).toBe(0);
});
