// Helpers for tests of tiered stores. They need no jest, so child processes can use them too.
const assert = require('node:assert/strict');
const { MiB, openPool } = require('../support/pools');

const SIZE = 2 * MiB;

/** A store whose pool holds `room` tensors. Tensor `keys[i]` is filled with the byte `i + 1`. */
async function openStore(keys, room, options = {}, poolOptions = {}) {
  const pool = openPool({ backend: 'host', limit: room * SIZE, ...poolOptions });
  const store = pool.createTieredStore(
    typeof options === 'function' ? options(pool) : { ...options },
  );
  for (const [i, key] of [...keys].entries()) await store.add(key, Buffer.alloc(SIZE, i + 1));
  return { pool, store };
}

/** Uses each key in turn, as kernels that only read would. */
async function touch(store, keys) {
  for (const key of keys) await store.use([key], ([{ address }]) => address, { readOnly: true });
}

/** Waits for whatever the store is moving. */
const settled = (store) => store.evict(0);

const onDevice = (store, keys) =>
  [...keys].filter((key) => store.status(key).tier === 'device').join('');

/** The byte that fills the whole tensor. */
async function byteOf(store, key) {
  const bytes = await store.read(key, Buffer.alloc(store.status(key).byteLength));
  assert.ok(bytes.equals(Buffer.alloc(bytes.length, bytes[0])), `${key} holds mixed bytes`);
  return bytes[0];
}

/** A use that stays open until `end()`. `started` resolves to its tensors. */
function hold(store, keys, options) {
  let end, start;
  const ended = new Promise((resolve) => (end = resolve));
  const running = new Promise((resolve) => (start = resolve));
  const done = store.use(keys, (tensors) => (start(tensors), ended), options);
  return { started: Promise.race([running, done]), end: () => (end(), done) };
}

/** Checks the ledger against each tensor's status, the pool's own count and the host limit. */
function checkLedger(pool, store, keys) {
  const { device, host, freeBytes, hostLimitBytes } = store.stats();
  const statuses = [...keys].flatMap((key) => store.status(key) ?? []);
  const bytes = (tier, state) =>
    statuses
      .filter((status) => status.tier === tier && status.state === state)
      .reduce((sum, { byteLength }) => sum + byteLength, 0);
  assert.deepEqual(
    [freeBytes, device.heldBytes, device.inUseBytes, host.heldBytes, host.inUseBytes],
    [
      bytes(null, 'free'),
      ...['device', 'host'].flatMap((t) => [bytes(t, 'held'), bytes(t, 'in-use')]),
    ],
  );
  const total = (tier) => tier.heldBytes + tier.inUseBytes + tier.spareBytes;
  assert.equal(total(device), pool.stats().tags.tiers?.requestedBytes ?? 0);
  assert.ok(total(host) <= hostLimitBytes);
}

module.exports = { SIZE, byteOf, checkLedger, hold, onDevice, openStore, settled, touch };
