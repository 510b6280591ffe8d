// Little servers that take their settings from the environment, to be recorded and run again.
const { inChild } = require('../support/child');
const { scratchPath } = require('./support');

/** Eight clients, whose requests use far less than their budgets. Gives the limit. */
async function admitting({ alloc, getPool, stats }) {
  const { setImmediate: turn } = require('node:timers/promises');
  alloc('20MiB', { tag: 'weights' });
  const request = async () => {
    const buffer = alloc('3MiB');
    await turn();
    buffer.free();
  };
  await getPool().admit('90MiB', request, { tag: 'long', timeout: 2000 });
  const client = async () => {
    for (let n = 0; n < 5; n++)
      await getPool().admit('16MiB', request, { tag: 'short', timeout: 2000 });
  };
  await Promise.all(Array.from({ length: 8 }, client));
  return stats().limitBytes;
}

/**
 * Models of the given sizes in MiB, each named by a letter unless `names` says otherwise. `order`
 * has a letter for each request, which the clients share. Gives the number of wakes, and for one
 * client the bytes that moved.
 */
async function serving({ alloc, stats }, plan) {
  const { setImmediate: turn } = require('node:timers/promises');
  const { defineModel } = require(require('node:path').resolve('dist/api/models'));
  const { sizes, order, names = {}, clients = 1, pinned = '', use } = plan;
  const models = {};
  for (const [letter, size] of Object.entries(sizes)) {
    models[letter] = defineModel(names[letter] ?? letter, {
      load: () => Array.from({ length: size / 4 }, () => alloc('4MiB')),
      unload: () => {},
      pinned: pinned.includes(letter),
    });
  }
  const request = async () => {
    const buffers = [alloc('6MiB'), alloc('4MiB')];
    await turn();
    for (const buffer of buffers) buffer.free();
  };
  const requests = [...order];
  let restored = 0;
  const client = async () => {
    for (let letter; (letter = requests.shift());) {
      restored += stats().models[names[letter] ?? letter]?.savedBytes ?? 0;
      if (letter in models) await models[letter].use(request, { timeout: 10_000, ...use });
      else await models[letter.toLowerCase()].sleep();
    }
  };
  await Promise.all(Array.from({ length: clients }, client));
  const total = (key) => Object.values(stats().models).reduce((sum, model) => sum + model[key], 0);
  return { swaps: total('wakes'), movedBytes: 2 * restored + total('savedBytes') };
}

function serve(server, plan, variables) {
  return inChild(server, {
    args: [plan ?? {}],
    env: { VRAMPOOL_BACKEND: 'simulated', ...variables },
  });
}

/** Gives the trace's file, and what the server gave. */
async function record(server, plan, limit) {
  const file = scratchPath();
  const value = await serve(server, plan, { VRAMPOOL_TRACE: file, VRAMPOOL_LIMIT: limit });
  return { file, value };
}

module.exports = { admitting, record, serve, serving };
