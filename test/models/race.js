// Uses, sleeps, unloads, closes, timeouts and aborts, at random and all at once.
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const { defineModel } = require('../../dist/api/models');
const { MiB, times } = require('../support/pools');

/** Inside other work, a wait that could never end is refused. Nothing else is. */
const CIRCULAR = /the wait would never end|would wait for ever|closed inside its own/;

function seeded(seed) {
  let state = seed * 7919 + 1;
  return (bound) => (state = (state * 48271) % 2147483647) % bound;
}

/**
 * For a pool of 64 MiB or more, in which every call fits alone. With `patient`, no call has a
 * timeout or a signal, so none can unstick the queue.
 */
async function race(pool, { seed, steps, prefix = 'm', patient = false }) {
  const choose = seeded(seed);
  const holdsData = pool.config.backend !== 'simulated';
  const loads = [];
  const closing = new Set();
  let defined = 0;

  function define() {
    const byte = ++defined % 256;
    const sizes = times(1 + choose(3), () => 1 + choose(7 * MiB));
    async function load() {
      const buffers = [];
      for (const size of sizes) {
        buffers.push(pool.alloc(size));
        if (holdsData) buffers.at(-1).fill(byte);
        if (choose(2)) await sleep(0);
      }
      return { buffers, byte };
    }
    const noted = () => loads[loads.push(load()) - 1];
    return defineModel(`${prefix}${defined}`, {
      pool,
      load: noted,
      unload: () => sleep(choose(2)),
    });
  }
  const models = times(7, define);

  function check({ buffers, byte }) {
    for (const buffer of holdsData ? buffers : []) {
      const at = choose(buffer.byteLength);
      assert.equal(buffer.read(Buffer.alloc(1), at)[0], byte);
    }
  }

  async function use(model, held) {
    const limits = [{}, {}, { timeout: choose(20) }, { signal: AbortSignal.timeout(choose(20)) }];
    const { timeout, signal } = patient ? {} : limits[choose(limits.length)];
    const size = 1 + choose(4 * MiB);
    let ran = false;
    const work = (value) =>
      pool.scope(async (scope) => {
        ran = true;
        check(value);
        // A use inside one of the same model has no budget of its own.
        if (!held.includes(model)) scope.alloc(size);
        await (held.length < 2 && choose(5) === 0 ? step([...held, model]) : sleep(choose(3)));
        check(value);
      });
    try {
      await model.use(work, { size, timeout, signal });
      assert.ok(ran);
    } catch (error) {
      const timedOut = timeout !== undefined && error.code === 'ERR_VRAMPOOL_TIMEOUT';
      if (ran || !(timedOut || error === signal?.reason)) throw error;
    }
  }

  async function replace(old) {
    closing.add(old);
    await old.close();
    if (models.includes(old)) models[models.indexOf(old)] = define();
  }

  async function step(held) {
    const model = models[choose(models.length)];
    const rare = [
      () => model.sleep(),
      () => model.unload(),
      () => model.wake(),
      () => replace(model),
      () => pool.admit(1 + choose(30 * MiB), () => sleep(choose(3))),
      () => pool.trim(),
      () => pool.validate(),
    ];
    try {
      await (choose(3) > 0 ? use(model, held) : rare[choose(rare.length)]());
    } catch (error) {
      const closed = closing.has(model) && error.code === 'ERR_VRAMPOOL_CLOSED';
      if (!closed && !(held.length > 0 && CIRCULAR.test(error.message))) throw error;
    }
  }

  await Promise.all(
    times(8, async () => {
      for (let i = 0; i < steps; i++) await step([]);
    }),
  );
  await Promise.all(models.map((model) => model.close()));
  // A load that a close gave up is unloaded when it ends.
  await Promise.allSettled(loads);
  await sleep(5);
}

module.exports = { race };
