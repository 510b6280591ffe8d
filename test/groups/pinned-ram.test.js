// How much RAM sleeping models pin, as the stand-in driver counts it, on a host that the test invents.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const standin = require('../driver/standin');
const { MiB } = require('../support/pools');
const { cleanUp, fileOf, kill, processMember } = require('./support');

const REDIRECT = `#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
FILE* fopen64(const char* path, const char* mode) {
  FILE* (*const open)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen64");
  char other[4096];
  snprintf(other, sizeof other, "%s%s", ROOT, path);
  FILE* const file = strncmp(path, "/proc/", 6) == 0 ? open(other, mode) : NULL;
  return file != NULL ? file : open(path, mode);
}`;

function write(name, text) {
  fs.mkdirSync(path.dirname(fileOf(name)), { recursive: true });
  fs.writeFileSync(fileOf(name), text);
}

const setMachine = (totalMiB, availableMiB) =>
  write('proc/meminfo', `MemTotal: ${totalMiB << 10} kB\nMemAvailable: ${availableMiB << 10} kB\n`);

// The default sleepLimit is then 32 MiB, and a sleep leaves 8 MiB available.
beforeEach(() => {
  setMachine(64, 64);
  write('proc/self/mountinfo', '');
  const flags = ['-shared', '-fPIC', `-DROOT="${fileOf('.')}"`, '-o', fileOf('redirect.so')];
  execFileSync(process.env.CC ?? 'cc', [...flags, '-xc', '-'], { input: REDIRECT });
});
afterEach(cleanUp);

function start(env) {
  const preload = [process.env.LD_PRELOAD, fileOf('redirect.so')].filter(Boolean).join(' ');
  const driver = standin.env({ devices: 2 });
  return processMember({ ...driver, LD_PRELOAD: preload, VRAMPOOL_BACKEND: 'cuda', ...env });
}

/** Puts models of 8 MiB to sleep in a new pool, and gives the MiB that the process has pinned. */
function sleepIn(child, count, options = {}) {
  const program = async ({ createPool }, state, count, options) => {
    const pool = (state.pool = createPool(options));
    for (let i = 1; i <= count; i++) {
      const model = state.defineModel(`m${i}`, { pool, load: () => pool.alloc('8MiB') });
      await model.use((buffer) => buffer.fill(i));
      await model.sleep();
      const last = await model.use((buffer) => buffer.read(new Uint8Array(1), 2 ** 23 - 1)[0]);
      if (last !== i) throw new Error(`Model ${i} woke with the byte ${last}.`);
      await model.sleep();
    }
    return require('../driver/standin').counts().pinnedBytes / 2 ** 20;
  };
  return child.run(program, count, options);
}

test('members share the default limit, also on different GPUs', async () => {
  expect(await sleepIn(start(), 3)).toBe(24);
  expect(await sleepIn(start(), 3, { device: 1 })).toBe(8);
  expect(await sleepIn(start(), 3)).toBe(0);
});

test('members that sleep at once stay within it together', async () => {
  const pinned = await Promise.all([start(), start(), start()].map((child) => sleepIn(child, 4)));
  const sum = pinned.reduce((a, b) => a + b);
  expect(sum).toBeGreaterThan(0);
  expect(sum).toBeLessThanOrEqual(32);
});

test.each([
  ['dies', kill],
  ['closes its pool', (child) => child.run((_, { pool }) => pool.close())],
])('the share of a member that %s is free again', async (_, end) => {
  const [first, second] = [start(), start()];
  expect(await sleepIn(first, 4, { device: 1 })).toBe(32);
  expect(await sleepIn(second, 1)).toBe(0);
  await end(first);
  expect(await sleepIn(second, 5)).toBe(32);
});

test('the pools of one process share it without a group', async () => {
  const child = start({ VRAMPOOL_GROUP: '' });
  expect(await sleepIn(child, 3)).toBe(24);
  expect(await sleepIn(child, 3, { device: 1 })).toBe(32);
});

test("a limit that is set is the pool's own, and what it pins counts for the others", async () => {
  const env = { VRAMPOOL_SLEEP_LIMIT: '16MiB' };
  expect(await sleepIn(start(env), 3)).toBe(16);
  expect(await sleepIn(start(env), 3)).toBe(16);
  expect(await sleepIn(start(), 1)).toBe(0);
});

test.each(['auto', '1GiB'])('with a limit of %s, only available RAM is pinned', async (limit) => {
  const child = start({ VRAMPOOL_GROUP: '', VRAMPOOL_SLEEP_LIMIT: limit });
  setMachine(64, 15);
  expect(await sleepIn(child, 1)).toBe(0);
  setMachine(64, 16);
  expect(await sleepIn(child, 1)).toBe(8);
});

test('a full container pins nothing on an empty machine', async () => {
  setMachine(4096, 4096);
  write('proc/self/mountinfo', `1 1 0:1 / ${fileOf('cgroup')} rw - cgroup2 cgroup2 rw\n`);
  write('proc/self/cgroup', '0::/\n');
  write('cgroup/memory.max', `${64 * MiB}\n`);
  write('cgroup/memory.current', `${52 * MiB}\n`);
  const child = start();
  expect(await sleepIn(child, 1)).toBe(0);
  write('cgroup/memory.stat', `inactive_file ${20 * MiB}\n`);
  expect(await sleepIn(child, 1)).toBe(8);
});

test('a tiered store pins no RAM that is not available', async () => {
  const add = async ({ getPool }) => {
    const store = getPool().createTieredStore();
    await store.add('tensor', new Uint8Array(2 ** 23));
    await store.evict();
    return require('../driver/standin').counts().pinnedBytes;
  };
  const child = start();
  setMachine(64, 7);
  expect(await child.run(add)).toBe(0);
  setMachine(64, 8);
  expect(await child.run(add)).toBe(8 * MiB);
});
