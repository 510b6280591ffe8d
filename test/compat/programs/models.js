// A model's states, options, errors, statistics, events and metrics.
const { subscribe } = require('node:diagnostics_channel');
const { setTimeout: sleep } = require('node:timers/promises');
const { createPool } = require('vrampool');
const { defineModel } = require('vrampool/models');
const { pick, printMetrics, printShape, printValues } = require('../facts');

const MiB = 2 ** 20;
const ERROR = ['code', 'limitedModel', 'modelLimitBytes'];

/** A model of one buffer, which is filled with the number of its MiB. */
function weights(pool, name, mib, options) {
  const load = () => {
    const buffer = pool.alloc(mib * MiB);
    buffer.fill(mib);
    return buffer;
  };
  return defineModel(name, { pool, load, ...options });
}

const lastByte = (buffer) => buffer.read(new Uint8Array(1), buffer.byteLength - 1)[0];
const failure = (step) =>
  (async () => step())().then(
    () => ({}),
    (error) => error,
  );

async function life(pool) {
  const events = [];
  subscribe('vrampool:model', (message) => {
    if (message.pool !== pool) return;
    printShape('vrampool:model', { ...message, pool: {} });
    events.push(`${message.model} ${message.event}`);
  });
  let unloads = 0;
  const model = weights(pool, 'chat', 8, { limit: '32MiB', unload: () => unloads++ });
  const figures = () => pool.stats().models.chat;
  printValues('defined', pick(model, 'name', 'state'));
  const buffer = await model.use((value) => {
    printValues('in use', pick(figures(), 'state', 'leases', 'residentBytes', 'savedBytes'));
    return value;
  });
  await model.use(() => pool.alloc('4MiB'), { resident: true });
  printValues('after a resident lease', pick(figures(), 'residentBytes', 'runningBytes'));
  printShape('model', figures());
  printValues('model', pick(figures(), 'pinned', 'limitBytes'));
  const { models, segments } = pool.snapshot();
  printValues('snapshot has the model', 'chat' in models);
  printValues(
    'blocks name it',
    segments.some(({ blocks }) => blocks.some((b) => b.model === 'chat')),
  );

  await model.sleep();
  printValues('after sleep()', pick(figures(), 'state', 'residentBytes', 'savedBytes', 'sleeps'));
  printValues('reading it asleep', pick(await failure(() => lastByte(buffer)), 'code'));
  await model.wake();
  printValues('after wake()', pick(figures(), 'state', 'savedBytes', 'loads', 'wakes'));
  printValues('its bytes', await model.use(lastByte));
  printValues('its address is kept', await model.use(({ address }) => address === buffer.address));
  await printMetrics(pool, /^vrampool_model_/);
  printValues(
    'sleep() in a use',
    pick(await failure(() => model.use(() => model.sleep())), 'name'),
  );
  printValues('a name that is taken', pick(await failure(() => weights(pool, 'chat', 8)), 'code'));

  await model.unload();
  printValues('after unload()', [model.state, unloads, pool.stats().liveBuffers]);
  await model[Symbol.asyncDispose]();
  printValues('after close()', [model.state, Object.keys(pool.stats().models)]);
  printValues('a use after it', pick(await failure(() => model.use(lastByte)), 'code'));
  printValues('its name is free', weights(pool, 'chat', 8).state);
  printValues('events', events);
}

async function turns(pool) {
  const pinned = weights(pool, 'pinned', 8, { pinned: true });
  const [a, b] = [weights(pool, 'a', 40), weights(pool, 'b', 42)];
  const bytes = [];
  for (const model of [pinned, a, b, a, b]) bytes.push(await model.use(lastByte));
  printValues('models that take turns give', bytes);
  printValues('their states', [pinned.state, a.state, b.state]);
  printValues('they keep the limit', pool.stats().peakReservedBytes <= 64 * MiB);

  const large = () => pool.scope((scope) => scope.alloc('24MiB').byteLength);
  const small = weights(pool, 'small', 4);
  printValues('a use with retry', await small.use(large, { retry: true }));
  printValues(
    'a use with a size',
    await b.use(() => pool.alloc('2MiB').free(), { size: '2MiB' }).then(() => true),
  );
  printValues(
    'too large beside a pinned one',
    pick(await failure(() => weights(pool, 'huge', 60).wake()), 'code'),
  );
}

async function limits(pool) {
  printValues(
    'its own limit',
    pick(await failure(() => weights(pool, 'own', 12, { limit: '8MiB' }).wake()), ...ERROR),
  );
  printValues(
    'modelLimits',
    pick(await failure(() => weights(pool, 'named', 20, { limit: '16MiB' }).wake()), ...ERROR),
  );
}

async function waits(pool) {
  const model = weights(pool, 'waiter', 8);
  await model.wake();
  const crowd = pool.alloc('48MiB');
  const use = (options) => failure(() => model.use(lastByte, { size: '32MiB', ...options }));
  printValues('timeout', pick(await use({ timeout: 1 }), 'code'));
  printValues('signal', pick(await use({ signal: AbortSignal.abort() }), 'name'));
  const waiting = model.use(lastByte, { size: '32MiB' });
  crowd.free();
  printValues('a use that waited for a free', await waiting);

  let loads = 0;
  const load = () => (loads++ === 0 ? Promise.reject(new RangeError()) : 'loaded');
  const flaky = defineModel('flaky', { pool, load });
  printValues('a load that fails', pick(await failure(() => flaky.use(String)), 'name'));
  printValues('the next use', await flaky.use(String));
}

async function idling(pool) {
  const model = weights(pool, 'idle', 8, { idleMs: 1, loadTimeoutMs: 60_000 });
  await model.use(lastByte);
  while (pool.stats().models.idle.sleeps === 0) await sleep(2);
  printValues('after idleMs', pick(pool.stats().models.idle, 'state', 'savedBytes'));
}

async function main() {
  for (const part of [life, turns, limits, waits, idling]) {
    const options = { backend: 'host', limit: '64MiB', modelLimits: 'named=10MiB', sleepDir: '.' };
    const pool = createPool(options);
    await part(pool);
    pool.close();
  }
}

main();
