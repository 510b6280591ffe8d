/* global send, received */
const assert = require('node:assert/strict');
const { inChild, runScript, standinEnv } = require('../support/child');
const { MiB, closePools, coded, holdsOnly, openPool } = require('../support/pools');

afterEach(closePools);

test('a token keeps the buffer, its data and its tag, and serves once', () => {
  const pool = openPool({ backend: 'host', limit: '16MiB' });
  const sent = pool.alloc(1000, { tag: 'kv' });
  sent.fill(4);
  const { address } = sent;
  const token = JSON.parse(JSON.stringify(sent.transfer()));
  expect(pool.stats().tags.kv.liveBuffers).toBe(1);
  const buffer = pool.receive(token);
  expect([buffer.address, buffer.byteLength, holdsOnly(buffer, 4)]).toEqual([address, 1000, true]);
  assert.throws(() => pool.receive(token), coded('FREED', /already received/));
  buffer.free();
  expect(pool.stats().liveBuffers).toBe(0);
});

describe.each(['host', 'cuda'])('on %s', (backend) => {
  const env = standinEnv({ VRAMPOOL_BACKEND: backend, VRAMPOOL_LIMIT: '64MiB' });
  const run = (script, ...args) => inChild(script, { env, args });

  test('threads share one limit, one set of statistics and the events', async () => {
    const result = await run(async ({ alloc, stats }) => {
      const { startWorker } = require('./test/support/workers');
      const events = [];
      require('node:diagnostics_channel').subscribe('vrampool:out-of-memory', ({ error }) =>
        events.push(error.requestedBytes),
      );
      alloc('40MiB', { tag: 'main' });
      const worker = startWorker(async (vrampool) => {
        vrampool.alloc('8MiB', { tag: 'worker' });
        send(
          require('./test/support/pools').thrownBy(() => vrampool.alloc('32MiB')).topTags[0].tag,
        );
        await received();
      });
      const blamed = await worker.next();
      const tags = Object.keys(stats().tags);
      await worker.terminate();
      return { blamed, tags, events };
    });
    expect(result).toEqual({ blamed: 'main', tags: ['main', 'worker'], events: [32 * MiB] });
  });

  test("a miss takes from a blocked worker's idle model, which keeps its bytes", async () => {
    const result = await run(async ({ alloc, stats }) => {
      const worker = require('./test/support/workers').startWorker(async ({ getPool }) => {
        const { intact, weights } = require('./test/models/support');
        const model = weights(getPool(), 'chat', 40);
        await model.wake();
        const gate = new Int32Array(new SharedArrayBuffer(4));
        send(gate);
        Atomics.wait(gate, 0, 0);
        send(await intact(model));
      });
      const gate = await worker.next();
      alloc('32MiB').free();
      const { savedBytes } = stats().models.chat;
      Atomics.store(gate, 0, 1);
      Atomics.notify(gate, 0);
      return [savedBytes, await worker.next()];
    });
    expect(result).toEqual([8 * MiB, true]);
  });

  test('a buffer outlives the worker that sent it, with no copy', async () => {
    const result = await run(async ({ getPool, stats }) => {
      const { startWorker } = require('./test/support/workers');
      const worker = startWorker(({ getPool }) => {
        const buffer = getPool().alloc('8MiB', { stream: getPool().createStream() });
        buffer.fill(6);
        send({ address: buffer.address, token: buffer.transfer() });
      });
      const { address, token } = await worker.next();
      await worker.exited;
      const buffer = getPool().receive(token);
      const intact = require('./test/support/pools').holdsOnly(buffer, 6);
      return [buffer.address === address, intact, stats().liveBuffers];
    });
    expect(result).toEqual([true, true, 1]);
  });

  test.each(['returning', 'process.exit', 'throwing', 'terminate'])(
    'a worker that ends by %s gives back buffers, budgets and its place in the queue',
    async (how) => {
      const stats = await run(async ({ getPool, alloc }, how) => {
        const { startWorker } = require('./test/support/workers');
        const pool = getPool();
        const worker = startWorker(async ({ getPool }, how) => {
          const pool = getPool();
          pool.receive(await received());
          const buffer = pool.alloc('16MiB', { stream: pool.createStream() });
          pool.admit('24MiB', () => new Promise(() => {}));
          pool.measure(() => new Promise(() => {}));
          if (how !== 'returning') pool.acquire(['60MiB']);
          const data = new Uint8Array(buffer.byteLength);
          send('holding');
          await received();
          for (let i = 0; i < 2; i++) [buffer.writeAsync(data), buffer.readAsync(data)];
          if (how === 'process.exit') process.exit(0);
          if (how === 'throwing') throw new Error('planned');
          if (how === 'terminate') for (send('copying'); ;);
        }, how);
        worker.on('error', () => {});
        worker.postMessage(alloc('8MiB').transfer());
        await worker.next();
        const everything = pool.acquire(['64MiB']);
        worker.postMessage('end');
        if (how === 'terminate') await worker.next().then(() => worker.terminate());
        const [buffer] = await everything;
        buffer.fill(1);
        pool.validate();
        return pool.stats();
      }, how);
      expect(stats).toMatchObject({
        liveBuffers: 1,
        budgetBytes: 0,
        deferredBytes: 0,
        queue: { depth: 0 },
      });
    },
  );

  test('the process exits while workers allocate, copy and wait', async () => {
    const result = await runScript(
      async ({ alloc }) => {
        const { startWorker } = require('./test/support/workers');
        const work = async ({ getPool }) => {
          const pool = getPool();
          for (let i = 0; ; i++) {
            await pool.admit('24MiB', (scope) =>
              scope.alloc('2MiB').readAsync(new Uint8Array(2 ** 21)),
            );
            if (i === 3) send('busy');
          }
        };
        await Promise.all([0, 1, 2].map(() => startWorker(work).next()));
        alloc('2MiB').writeAsync(new Uint8Array(2 ** 21));
        process.exit(0);
      },
      { env },
    );
    expect(result).toEqual({ status: 0, signal: null, stdout: '', stderr: '' });
  });
});

describe('the queue', () => {
  const env = { VRAMPOOL_BACKEND: 'simulated', VRAMPOOL_LIMIT: '64MiB' };

  test('keeps a waiting worker alive until another thread frees, and no longer', async () => {
    const result = await inChild(
      async ({ alloc, stats }) => {
        const { startWorker } = require('./test/support/workers');
        const held = alloc('64MiB');
        const worker = startWorker(({ getPool }) => {
          getPool()
            .acquire(['48MiB'])
            .then(() => send('admitted'));
          send('waiting');
        });
        await worker.next();
        const { depth } = stats().queue;
        held.free();
        return [depth, await worker.next(), await worker.exited];
      },
      { env },
    );
    expect(result).toEqual([1, 'admitted', 0]);
  });

  test('is served in order while the thread of its first waiter is busy', async () => {
    const stats = await inChild(
      async ({ alloc, getPool }) => {
        const { startWorker } = require('./test/support/workers');
        const held = alloc('64MiB');
        const worker = startWorker(({ getPool }) => {
          getPool().acquire(['48MiB'], { tag: 'first' });
          send('waiting');
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
        });
        await worker.next();
        const second = getPool().acquire(['16MiB'], { tag: 'second' });
        held.free();
        await second;
        const both = getPool().stats();
        await worker.terminate();
        return [Object.keys(both.tags), Object.keys(getPool().stats().tags)];
      },
      { env },
    );
    expect(stats).toEqual([['first', 'second'], ['second']]);
  });

  test('admits four threads many times over without a failure', async () => {
    const stats = await inChild(
      async ({ getPool }) => {
        const { startWorker } = require('./test/support/workers');
        const pool = getPool();
        const work = async ({ getPool }, seed) => {
          for (let i = seed; i < seed + 300; i++) {
            const size = `${8 + ((i * 7) % 40)}MiB`;
            if (i % 2) (await getPool().acquire([size, 100])).forEach((buffer) => buffer.free());
            else
              await getPool().admit(size, () =>
                new Promise(setImmediate).then(() => getPool().alloc(size).free()),
              );
          }
        };
        await Promise.all([0, 1, 2, 3].map((seed) => startWorker(work, seed).exited));
        pool.validate();
        return pool.stats();
      },
      { env },
    );
    expect(stats).toMatchObject({
      liveBuffers: 0,
      outOfMemoryErrors: 0,
      queue: { admitted: 1200 },
    });
  });
});

test('a worker may be terminated during init', async () => {
  const reserved = await inChild(
    async ({ init }) => {
      const { startWorker } = require('./test/support/workers');
      const worker = startWorker(({ init }) => {
        init({ reserve: '64MiB' });
        for (send('started'); ;);
      });
      await worker.next();
      await worker.terminate();
      return (await init({ reserve: '64MiB' })).stats().reservedBytes;
    },
    { env: { VRAMPOOL_BACKEND: 'host' } },
  );
  expect(reserved).toBe(64 * MiB);
});

test.each([
  ['refusing', "try { pool.alloc('1GiB'); } catch {}"],
  ['reporting', 'pool.stats(); pool.snapshot();'],
  ['waiting', "await pool.acquire(['64MiB'], { timeout: 0 }).catch(() => turn());"],
  ['copying', 'await own.readAsync(new Uint8Array(9)).catch(() => {});'],
  ['opening pools', 'createPool().close();'],
])('a worker may be terminated at any moment of %s', async (_, step) => {
  const liveBuffers = await inChild(
    async ({ stats }, step) => {
      const { startWorker } = require('./test/support/workers');
      const work = `async ({ getPool, createPool }) => {
        const turn = () => new Promise(setImmediate);
        const pool = getPool();
        const own = pool.alloc(9);
        for (let i = 0; ; i++) {
          ${step}
          if (i === 20) send('busy');
        }
      }`;
      for (let round = 0; round < 6; round++) {
        const worker = startWorker(work);
        await worker.next();
        await worker.terminate();
      }
      return stats().liveBuffers;
    },
    { args: [step], env: { VRAMPOOL_BACKEND: 'simulated', VRAMPOOL_LIMIT: '64MiB' } },
  );
  expect(liveBuffers).toBe(0);
});

describe('a token that nobody receives', () => {
  const env = { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '64MiB' };

  test('is listed until it is taken back, and then serves nobody else', () => {
    const pool = openPool({ backend: 'host', limit: '16MiB' });
    const sent = pool.alloc(1000);
    sent.fill(4);
    const [lost, delivered] = [sent.transfer(), pool.alloc(1).transfer()];
    pool.receive(delivered).free();
    expect([pool.unreceived(), pool.unreceived(9999)]).toEqual([[lost], []]);
    expect(pool.takeBack(delivered)).toBe(null);
    expect(holdsOnly(pool.takeBack(lost), 4)).toBe(true);
    expect([pool.takeBack(lost), pool.unreceived()]).toEqual([null, []]);
    assert.throws(() => pool.receive(lost), coded('FREED', /taken back/));
    assert.throws(() => pool.takeBack({}), coded('INVALID_ARGUMENT', /token/));
    assert.throws(() => pool.unreceived(-1), coded('INVALID_ARGUMENT', /has ended/));
    assert.throws(() => pool.unreceived('1'), coded('INVALID_ARGUMENT', /threadId/));
  });

  test("is found after its sender was terminated, apart from a later worker's", async () => {
    const result = await inChild(
      async ({ getPool, stats }) => {
        const { startWorker } = require('./test/support/workers');
        const ids = [];
        for (const bytes of [1000, 2000]) {
          const worker = startWorker(({ alloc }, bytes) => {
            alloc(bytes).transfer();
            for (send('lost'); ;);
          }, bytes);
          ids.push(worker.threadId);
          await worker.next();
          await worker.terminate();
        }
        const pool = getPool();
        const found = ids.map((id) => pool.unreceived(id).map((token) => pool.takeBack(token)));
        for (const buffer of found.flat()) buffer.free();
        return [found.map((own) => own.map((buffer) => buffer.byteLength)), stats().liveBuffers];
      },
      { env },
    );
    expect(result).toEqual([[[1000], [2000]], 0]);
  });

  test('goes to exactly one thread when the sender and the receiver race', async () => {
    const result = await inChild(
      async ({ getPool, alloc }) => {
        const { startWorker } = require('./test/support/workers');
        const takeAll = (pool, tokens) => tokens.filter((token) => pool.takeBack(token)).length;
        const tokens = Array.from({ length: 3000 }, () => alloc(1).transfer());
        const worker = startWorker(`async ({ getPool }) => {
          const tokens = await received();
          send('starting');
          const taken = (${takeAll})(getPool(), tokens);
          await received();
          send(taken);
        }`);
        worker.postMessage(tokens);
        await worker.next();
        const here = takeAll(getPool(), tokens.reverse());
        worker.postMessage('tell');
        return [here + (await worker.next()), getPool().unreceived()];
      },
      { env },
    );
    expect(result).toEqual([3000, []]);
  });

  test('is freed when its pool closes, or its private pool loses its thread', async () => {
    const result = await inChild(
      async ({ createPool, stats }) => {
        const { startWorker } = require('./test/support/workers');
        const free = [stats().deviceFreeBytes];
        const pool = createPool();
        pool.alloc('32MiB').transfer();
        free.push(stats().deviceFreeBytes);
        pool.close();
        await startWorker(({ createPool }) => createPool().alloc('32MiB').transfer()).exited;
        return [free[0] - free[1], free[0] - stats().deviceFreeBytes];
      },
      { env: standinEnv({ ...env, VRAMPOOL_BACKEND: 'cuda' }) },
    );
    expect(result).toEqual([32 * MiB, 0]);
  });
});
