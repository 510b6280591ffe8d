// The settings with which an operator steers models by name.
const assert = require('node:assert/strict');
const { runScript } = require('../support/child');
const { MiB, closePools, coded, gate, openPool } = require('../support/pools');
const { states, warningsOf, weights } = require('./support');

afterEach(() => {
  closePools();
  jest.useRealTimers();
});

async function wakeInTurn(options, names) {
  const pool = openPool({ limit: '100MiB', ...options });
  const models = names.map((name) => weights(pool, name, 40));
  for (const model of models) await model.wake();
  return models;
}

test.each([
  [{}, ['asleep', 'awake', 'awake']],
  [{ pinnedModels: ['*MiniLM*'] }, ['awake', 'asleep', 'awake']],
  [{ modelPriorities: '*MiniLM*=1' }, ['awake', 'asleep', 'awake']],
  [{ modelPriorities: { chat: -1 } }, ['awake', 'asleep', 'awake']],
  [{ modelPriorities: '*=1,*MiniLM*=2' }, ['awake', 'asleep', 'awake']],
])('%j decides which model leaves', async (options, expected) => {
  expect(states(...(await wakeInTurn(options, ['all-MiniLM-L6', 'chat', 'ranker'])))).toEqual(
    expected,
  );
});

test('only * is special in a name, and the lowest limit that matches holds', async () => {
  const pool = openPool({ limit: '100MiB', modelLimits: { '*': '50MiB', 'a.*': '10MiB' } });
  await weights(pool, 'abc', 20).wake();
  await assert.rejects(weights(pool, 'a.c', 20).wake(), { modelLimitBytes: 10 * MiB });
});

test('a higher priority queues first', async () => {
  const pool = openPool({ limit: '100MiB' });
  const model = weights(pool, 'a', 10, { priority: 2 });
  await model.wake();
  const [end, order] = [gate(), []];
  const note = (name) => () => order.push(name);
  const all = [
    pool.admit('90MiB', () => end),
    pool.admit('90MiB', note('plain')),
    pool.acquire(['90MiB'], { priority: 1 }).then(([one]) => (order.push('acquire'), one.free())),
    model.use(note('model'), { size: '90MiB' }),
    model.use(note('use'), { size: '90MiB', priority: -1 }),
    pool.admit('90MiB', note('admit'), { priority: 3 }),
  ];
  end.open();
  await Promise.all(all);
  expect(order).toEqual(['admit', 'model', 'acquire', 'plain', 'use']);
  await assert.rejects(model.use(assert.fail, { priority: 0.5 }), coded('INVALID_ARGUMENT'));
});

test('a name that matches no model gets a warning', async () => {
  jest.useFakeTimers();
  const warnings = await warningsOf(() => {
    weights(openPool({ pinnedModels: 'ch*,chta' }), 'chat', 1);
    jest.advanceTimersByTime(10_000);
  });
  expect(warnings).toEqual([expect.stringMatching(/VRAMPOOL_PINNED_MODELS.*"chta"/)]);
});

test('log gives one line for each load, move and refusal', async () => {
  const program = async ({ createPool }) => {
    const pool = createPool({ backend: 'simulated', limit: '100MiB', log: true });
    const { defineModel } = require('./dist/api/models');
    const model = defineModel('two\nlines', { pool, load: () => pool.alloc('60MiB') });
    for (const call of ['wake', 'sleep', 'wake']) await model[call]();
    await model.use(() => {}, { size: '50MiB' }).catch(() => {});
  };
  const { stderr } = await runScript(program);
  const lines = [/The load of/, /The sleep of/, /The wake of/, /Out of memory/, /^$/];
  expect(stderr.split('\n')).toEqual(lines.map((line) => expect.stringMatching(line)));
});
