const fs = require('node:fs');
const fc = require('fast-check');
const { findMinCapacity } = require('../../dist/tools/trace/min-capacity');
const { replay } = require('../../dist/tools/trace/replay');
const { inTurn } = require('../../dist/tools/tune/in-turn');
const { record, serving } = require('./servers');
const support = require('./support');

const { AWKWARD_TAG, MiB, expectRefusal, read } = support;

/** Rows with spaces between their fields, and sizes in MiB. */
function csv(...rows) {
  const lines = rows.flat().map((row) => {
    const [op, id = '', size, name = ''] = row.replaceAll('-', '').split(' ');
    return [op, id, size && size * MiB, '', name].join();
  });
  return `op,id,bytes,stream,tag\n${lines.join('\n')}\n`;
}
const traceOf = async (...rows) => (await read(csv(...rows))).trace;

let ids = 0;
const load = (name, size) => [
  `load ${++ids} 0 ${name}`,
  `for ${ids}`,
  `alloc ${ids} ${size}`,
  `end ${ids}`,
];
const lease = (name, size = 0) => [`lease ${++ids} ${size} ${name}`, `end ${ids}`];
const THREE = [...load('a', 40), ...load('b', 40), ...load('c', 40)];

describe('budgets', () => {
  test('keep their room from other work, and serve their own', async () => {
    const rows = ['admit 1 60 chat', 'for 1', 'alloc 1 50', 'for', 'alloc 2 20', 'end 1'];
    const trace = await traceOf(rows);
    expect(trace).toMatchObject({ events: 2, peakLiveBytes: 70 * MiB, peakBudgetBytes: 60 * MiB });
    expect(findMinCapacity(trace, {})).toBe(80 * MiB);
    expect(replay(trace, { limit: '78MiB' }).failure).toMatchObject({ line: 6, ofBudget: false });
    const { failure } = replay(trace, { limit: '58MiB' });
    expect(failure).toMatchObject({ line: 2, bytes: 60 * MiB, tag: 'chat', ofBudget: true });
  });

  test('give their room back at the end, of the trace too', async () => {
    const trace = await traceOf('admit 1 60', 'for 1', 'end 1', 'alloc 1 4', 'admit 1 56');
    expect(replay(trace, { limit: '60MiB' }, { repeat: 3 }).completed).toBe(true);
  });
});

describe('models', () => {
  const swapsOf = (trace, limit) => {
    const { completed, swaps, movedBytes } = replay(trace, { limit, pageSize: '2MiB' });
    return completed && [swaps, movedBytes / MiB];
  };

  test('leave when a load or a lease needs their room', async () => {
    const trace = await traceOf(THREE, lease('c'), lease('a'), lease('c'));
    expect(swapsOf(trace, '120MiB')).toEqual([0, 0]);
    expect(swapsOf(trace, '80MiB')).toEqual([1, 120]);
    expect(swapsOf(trace, '40MiB')).toEqual([2, 240]);
    expect(findMinCapacity(trace, {})).toBe(40 * MiB);
    expect(findMinCapacity({ ...trace, evicts: false }, {})).toBe(120 * MiB);
    expect(replay(trace, { limit: '40MiB' }, { repeat: 3 })).toMatchObject({ passes: 3, swaps: 2 });
  });

  test('in a cycle, the one whose next use is furthest leaves', async () => {
    const cycles = (count) =>
      traceOf(THREE, ...[...'abc'.repeat(count)].map((name) => lease(name)));
    const [before, after] = [
      swapsOf(await cycles(2), '110MiB'),
      swapsOf(await cycles(6), '110MiB'),
    ];
    // Every other lease brings 10 MiB back, where the least recently used would make each do so.
    expect([after[0] - before[0], after[1] - before[1]]).toEqual([6, 6 * 20]);
  });

  test('leave no more than is needed', async () => {
    const trace = await traceOf(load('small', 8), load('big', 40), 'admit 0 30', lease('small'));
    expect(swapsOf(trace, '50MiB')).toEqual([0, 28]);
  });

  test('stay while pinned or leased', async () => {
    expect(findMinCapacity(await traceOf('pin - 0 a', THREE), {})).toBe(80 * MiB);
    const overlapping = await traceOf(THREE, 'lease 0 10 a', lease('b', 10), 'end 0');
    expect(findMinCapacity(overlapping, {})).toBe(100 * MiB);
  });

  test('give way to work that outgrows its budget', async () => {
    const trace = await traceOf(THREE, 'lease 0 0 c', 'for 0', 'alloc 0 10');
    expect(swapsOf(trace, '124MiB')).toEqual([0, 6]);
    expect(swapsOf({ ...trace, evicts: false }, '124MiB')).toBe(false);
  });

  test('sleep where they did, and a lowered limit holds', async () => {
    const trace = await traceOf(load('a', 40), 'limit - 30', 'sleep - 40 a', 'alloc 0 32');
    expect(trace).toMatchObject({ peakLiveBytes: 40 * MiB, setsLimit: true });
    expect(replay(trace, {})).toMatchObject({ movedBytes: 40 * MiB, failure: { line: 8 } });
    const undisturbed = replay({ ...trace, asRecorded: false }, {});
    expect(undisturbed).toMatchObject({ completed: true, movedBytes: 0 });
  });

  test('sleep in part, where a row gives all that is saved by then', async () => {
    const trace = await traceOf(load('a', 40), 'sleep - 4 a', 'sleep - 10 a', 'alloc 0 32');
    expect(trace.peakLiveBytes).toBe(62 * MiB);
    expect(swapsOf(trace, '1GiB')).toEqual([0, 10]);
  });

  test('have no refusal in a load that was run again', async () => {
    const trace = await traceOf('load 0 0 a', 'refused - 40', 'end 0', load('a', 40));
    expect(trace.refusals).toBe(0);
    expect(replay(trace, {})).toMatchObject({ completed: true, refusals: { judged: 0 } });
  });

  test('can be unloaded in their sleep, and loaded again', async () => {
    const rows = [...load('a', 40), 'sleep - 40 a', `free ${ids}`, 'unload - 0 a'];
    const trace = await traceOf(rows, load('a', 40), lease('a', 10));
    expect(trace.peakLiveBytes).toBe(40 * MiB);
    expect(swapsOf(trace, '50MiB')).toEqual([0, 40]);
  });
});

test('rows in any order stay within the limit, and fit once nothing overlaps', async () => {
  const ops =
    'alloc alloc free admit lease resident load for for end end sleep wake unload pin limit';
  const step = fc.tuple(
    fc.constantFrom(...ops.split(' ')),
    fc.nat(3),
    fc.constantFrom(0, 0.25, 3, 10),
    fc.constantFrom(...'abc'),
  );
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 60, maxLength: 120 }),
    fc.boolean(),
    async (steps, evicts) => {
      const [buffers, budgets] = [new Set(), new Set()];
      const rows = steps.filter(([op, id]) => {
        if (op === 'for') return budgets.has(id);
        if (op === 'free' || op === 'end') return (op === 'free' ? buffers : budgets).delete(id);
        if (!/^(alloc|admit|lease|resident|load)$/.test(op)) return true;
        const open = op === 'alloc' ? buffers : budgets;
        return !open.has(id) && open.add(id);
      });
      const trace = await traceOf(rows.map((row) => row.join(' ')));
      const { peakReservedBytes } = replay({ ...trace, evicts }, { limit: '32MiB' }, { repeat: 2 });
      expect(peakReservedBytes).toBeLessThanOrEqual(32 * MiB);
      expect(replay(inTurn(trace).trace, { limit: '128MiB' }, { repeat: 2 }).completed).toBe(true);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

describe('a recorded server', () => {
  const plan = { sizes: { a: 40, b: 40, c: 40 }, order: 'abcabacbca', names: { a: AWKWARD_TAG } };
  let recording;
  beforeAll(async () => {
    const { file, value } = await record(serving, { ...plan, pinned: 'b' }, '100MiB');
    recording = { text: fs.readFileSync(file, 'utf8'), ...value };
  });

  test('has its swaps again', async () => {
    const { trace, warnings } = await read(recording.text);
    expect(warnings).toEqual([]);
    expect(trace.models).toContainEqual({ name: AWKWARD_TAG, pinned: false });
    expect(trace.models).toContainEqual({ name: 'b', pinned: true });
    expect(recording.text).not.toMatch(/^refused/m);
    expect(recording.swaps).toBe(3);
    const expected = { completed: true, swaps: recording.swaps, movedBytes: recording.movedBytes };
    expect(replay(trace, {})).toMatchObject(expected);
    expect(replay({ ...trace, asRecorded: false }, { limit: '100MiB' })).toMatchObject(expected);
  });

  test.each(['host', 'simulated'])(
    'gives the same swaps when replayed on %s and recorded again',
    async (backend) => {
      const again = support.scratchPath();
      const first = replay((await read(recording.text)).trace, {
        backend,
        limit: '100MiB',
        trace: again,
      });
      const { trace } = await read(fs.readFileSync(again));
      expect(first.swaps).toBe(recording.swaps);
      expect(replay(trace, {})).toMatchObject({ swaps: first.swaps, movedBytes: first.movedBytes });
    },
  );

  test('can be cut anywhere', async () => {
    const { rows: whole } = await read(recording.text);
    for (let length = 23; length < recording.text.length; length += 13) {
      const { trace, rows } = await read(recording.text.slice(0, length));
      const sizes = (list) => list.map(([op, bytes]) => [op, bytes]);
      expect(sizes(rows)).toEqual(sizes(whole.slice(0, rows.length)));
      expect(replay(trace, { limit: '100MiB' }, { repeat: 2 }).completed).toBe(true);
    }
  });

  test('reads the same as a spreadsheet saves it', async () => {
    const saved = recording.text
      .replaceAll(',', ';')
      .replace(/^(lease|for|end)/gm, (op) => op.toUpperCase());
    expect((await read(`\ufeffMy server\r\n${saved}`)).rows).toEqual(
      (await read(recording.text)).rows,
    );
  });
});

test.each([
  [['for 1'], /line 2: budget 1 is not open/],
  [['admit 1 1', 'end 1', 'end 1'], /line 4: budget 1 is not open/],
  [['admit 1 1', 'load 1 1 a'], /line 3: budget 1 is opened again/],
  [['admit - 1'], /id is missing/],
  [['lease 1'], /bytes is missing/],
  [['sleep - 1'], /the model's name is missing/],
  [Array.from({ length: 1025 }, (_, at) => `pin - 0 m${at}`), /more than 1024 models/],
])('refuses rows that make no sense: %#', (rows, pattern) => expectRefusal(csv(rows), pattern));
