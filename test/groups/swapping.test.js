// The warning about swapping. The tests give the moves and the time, and the pools are real.
const { warningsOf, weights } = require('../models/support');
const { inChild } = require('../support/child');
const { times } = require('../support/pools');
const { cleanUp, member } = require('./support');

let watchSwapping;

beforeEach(() => {
  jest.isolateModules(() => ({ watchSwapping } = require('../../dist/inspect/swapping')));
});
afterEach(cleanUp);

/** Each move is a model, an event, and the seconds at which it began and ended. */
const warningsAfter = (pool, moves) =>
  warningsOf(() => {
    const clock = jest.spyOn(performance, 'now');
    for (const [model, event, from, to] of moves) {
      clock.mockReturnValue(to * 1000);
      watchSwapping(pool, model, event, (to - from) * 1000);
    }
    clock.mockRestore();
  });

const swaps = (count, every, length) =>
  times(count, (i) => [
    ['ab'[i % 2], 'sleep', i * every, i * every + length],
    ['ba'[i % 2], 'wake', i * every, i * every + length],
  ]).flat();

async function twoModels(first, second) {
  for (const model of [weights(first, 'a', 40), weights(second, 'b', 30)]) await model.wake();
  first.alloc('2MiB');
}

test('it comes once, with the models and the limit at which they fit', async () => {
  const pool = member();
  await twoModels(pool, pool);
  expect(await warningsAfter(pool, swaps(20, 5, 1))).toEqual([
    'This process spent 7.0 s of the last minute swapping models: "a", "b". ' +
      'They would fit together in 72 MiB. The limit (VRAMPOOL_LIMIT) is 64 MiB.',
  ]);
});

test("in a group, that limit counts the other members' models", async () => {
  const [a, b] = times(2, member);
  await twoModels(a, b);
  expect(await warningsAfter(b, [['b', 'wake', 0, 7]])).toEqual([
    expect.stringContaining("with the other members' models in 72 MiB"),
  ]);
});

test('overlapping moves count once, and old moves and first loads not at all', async () => {
  expect(await warningsAfter(member(), [['a', 'load', -30, 0], ...swaps(50, 11, 1)])).toEqual([]);
});

test('a load after an unload is a swap', async () => {
  const moves = [
    ['a', 'unload', 0, 1],
    ['a', 'load', 2, 8],
  ];
  expect(await warningsAfter(member(), moves)).toHaveLength(1);
});

test("a model's own events reach it", async () => {
  const warning = await inChild(async ({ createPool }) => {
    const pool = createPool({ backend: 'host', limit: '64MiB' });
    let now = 0;
    performance.now = () => now;
    const load = () => ((now += 4000), pool.alloc('40MiB'));
    const model = require('./dist/api/models').defineModel('a', { pool, load, unload() {} });
    const warned = require('node:events').once(process, 'warning');
    for (let i = 0; i < 3; i++) await model.wake().then(() => model.unload());
    return (await warned)[0].message;
  });
  expect(warning).toMatch(/8.0 s .* "a". .* in 40 MiB. The limit is 64 MiB, so look for/);
});
