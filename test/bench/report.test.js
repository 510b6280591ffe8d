const { OURS, PEERS } = require('../../scripts/bench/contenders');
const { interleave, medianOfRounds } = require('../../scripts/bench/experiments');
const { renderChart } = require('../../scripts/bench/report/chart');
const { checkGoals } = require('../../scripts/bench/report/goals');
const { renderMarkdown, replaceGenerated } = require('../../scripts/bench/report/markdown');
const { duration } = require('../../scripts/bench/report/rows');

const GiB = 2 ** 30;

/** `experiments[name][contender]` lists the figures of the workloads a, b and c. */
function runOf(experiments, { kind = 'recorded', names = ['a', 'b', 'c'], cards = [] } = {}) {
  const map = (object, change) =>
    Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
  return {
    machine: { description: 'a machine', versions: ['Node 20'] },
    rounds: 1,
    contenders: [OURS, ...PEERS],
    workloads: names.map((name, i) => ({ name, kind, card: cards[i], peakLiveBytes: 100 * GiB })),
    results: map(experiments, (byContender) =>
      map(byContender, (list) => Object.fromEntries(list.map((figures, i) => [names[i], figures]))),
    ),
  };
}

const each =
  (name) =>
  (...values) =>
    values.map((value) => (value === null ? null : { [name]: value }));
const speeds = each('nsPerOp');
const driverTimes = each('modelledUs1');
const capacities = (...sizes) => sizes.map((n) => ({ capacityBytes: n * GiB }));

function goal(run, words) {
  const { measured, met } = checkGoals(run).find(({ text }) => text.includes(words));
  return [measured, met];
}

test('rounds rotate the contenders within each case', () => {
  const order = interleave([['a'], ['b']], ['x', 'y'], 2).map((job) => job.name + job.contender);
  expect(order.join(' ')).toBe('ax ay bx by ay ax by bx');
});

test('a figure is the median of its rounds, and fails if any round does', () => {
  expect(medianOfRounds(speeds(100, 9, 20))).toEqual({ nsPerOp: 20 });
  expect(medianOfRounds(speeds(10, 20))).toEqual({ nsPerOp: 15 });
  expect(medianOfRounds(speeds(10, null))).toBeNull();
});

test('durations keep three digits', () => {
  expect([0, 7.123, 999.7, 12_345, 2e12].map(duration).join()).toBe(
    '0,7.12 ns,1 µs,12.3 µs,2000 s',
  );
});

test('speed is a ratio of geometric means, against the fastest PyTorch mode', () => {
  const run = runOf({
    speed: {
      vrampool: speeds(10, 40),
      torch: speeds(200, 200),
      'torch-expandable': speeds(90, 90),
      rmm: speeds(5, 320),
      js: speeds(25, 25),
      recording: speeds(30, 120),
    },
  });
  expect(goal(run, '7× as fast as the fastest')).toEqual(['4.50× recorded', false]);
  expect(goal(run, 'From JavaScript')).toEqual(['3.60× recorded', true]);
  expect(goal(run, 'Recording')).toEqual(['3.00× natively', false]);
  expect(renderMarkdown(run)).toContain('| recorded traces | 20 ns | 200 ns |  | 90 ns | 40 ns |');
  expect(renderMarkdown(run)).toContain(
    '- Warm time per operation: on 1 of the traces, by most RMM pool on a, 5 ns against 10 ns.',
  );
});

test('capacity is held to peak live, and to the best peer on each card', () => {
  const judged = (options, rmm) => {
    const capacity = { vrampool: capacities(100, 102), torch: capacities(150, 103), rmm };
    return checkGoals(runOf({ capacity }, options)).map(({ measured, met }) => [measured, met]);
  };
  const serving = { kind: 'serving', cards: [4, 24] };
  expect(judged({ kind: 'recorded' }, [])).toEqual([['1.0100×', false]]);
  expect(judged(serving, capacities(102, 104))).toEqual([
    ['1.0100×', true],
    ['0.9804× on 4 GiB, 0.9903× on 24 GiB', true],
  ]);
  expect(judged(serving, capacities(110, 101))[1]).toEqual([
    '0.9091× on 4 GiB, 1.0099× on 24 GiB',
    false,
  ]);
});

test('driver time on recorded traces is judged with no limit and at 1.05×', () => {
  const calls = { vrampool: driverTimes(80), 'torch-expandable': driverTimes(100) };
  const run = runOf({ calls, tightCalls: calls });
  expect(goal(run, 'recorded traces with no limit')).toEqual(['0.80×', false]);
  expect(goal(run, 'recorded traces at 1.05×')).toEqual(['0.80×', true]);
});

test('two threads are held to the PyTorch mode with the highest rate', () => {
  const rates = each('opsPerSecond');
  const run = runOf({
    threads: { vrampool: rates(9e6), torch: rates(3e6), 'torch-split': rates(6e6) },
  });
  expect(goal(run, 'two threads')).toEqual(['1.50×', false]);
  expect(renderMarkdown(run)).toContain('On no row of the table.');
});

test('a peer that runs out of memory is compared on what it completes', () => {
  const tightCalls = {
    vrampool: driverTimes(100, 5000),
    'torch-expandable': driverTimes(400, null),
    rmm: driverTimes(80, null),
  };
  const run = runOf({ tightCalls }, { kind: 'serving' });
  expect(goal(run, 'driver time on serving')).toEqual(['0.25×', true]);
  expect(renderMarkdown(run)).toContain('| 5.1 ms |  |  | 400 µs (fails 1) | 80 µs (fails 1) |');
  expect(renderMarkdown(run)).toContain(
    'RMM pool, 80 µs against 100 µs on the 1 that both complete (serving traces)',
  );
  expect(renderChart(run)).toContain('out of memory on 1');
});

test('driver time is judged in total, with the spread beside it', () => {
  const tightCalls = { vrampool: driverTimes(120, 280), 'torch-expandable': driverTimes(100, 900) };
  expect(goal(runOf({ tightCalls }, { kind: 'serving' }), 'driver time on serving')).toEqual([
    '0.40× in total (0.31× to 1.20× by trace)',
    true,
  ]);
});

test('running out of memory ourselves misses the goal', () => {
  const run = runOf({ tightCalls: { vrampool: each('calls3')(0, null) } });
  expect(goal(run, 'No driver call')).toEqual([
    'out of memory on 1 but 0 on the rest at 1.05×',
    false,
  ]);
});

test('a trace that only we fail is named once, and the others are still compared', () => {
  const tightCalls = { vrampool: driverTimes(300, null, null), torch: driverTimes(200, 5, null) };
  expect(renderMarkdown(runOf({ tightCalls })).split('wins\n\n')[1]).toBe(
    '- Driver time at 1.05×, cold (modelled): PyTorch, 200 µs against 300 µs on the 1 that both complete (recorded traces).\n' +
      '- A peer completes where vrampool runs out of memory: b.\n',
  );
});

test('waste is the share of the freed bytes that was served', () => {
  const served = (...shares) => shares.map((servedBytes) => ({ servedBytes, freedBytes: 200 }));
  const waste = { vrampool: served(180, 0), torch: served(100, 100) };
  const run = runOf({ waste }, { names: ['mixed', 'tiny'] });
  expect(goal(run, 'At least 90%')).toEqual(['90.0%', true]);
  expect(goal(run, 'free buckets')).toEqual(['0.0%', false]);
  expect(renderMarkdown(run)).toContain('PyTorch, 50.0% against 0.0%');
});

test('stalls share a table, and goals are judged only on request', () => {
  const stalls = [
    { name: 'Slow', value: 22, baseline: 0.05, unit: 'ms', goal: 2 },
    { name: 'Quick', value: 6, baseline: 4, unit: 'calls', goal: 1.5 },
  ];
  const run = { ...runOf({}), stalls };
  expect(renderMarkdown(run)).toContain(
    '| Slow | 22 ms | 50 µs | 440× |\n| Quick | 6 calls | 4 calls | 1.50× |',
  );
  expect(renderMarkdown(run)).not.toMatch(/goal|Met|Missed/i);
  expect(renderMarkdown(run, { goals: true })).toContain(
    '- **Missed.** Slow, at most 2×: 440×.\n- **Met.** Quick, at most 1.5×: 1.50×.',
  );
});

test('the page has fewer rows and no stalls, but names every win of a peer', () => {
  const calls = { vrampool: driverTimes(120), rmm: driverTimes(100) };
  const stalls = [{ name: 'Slow', value: 22, baseline: 1, unit: 'ms', goal: 2 }];
  const run = { ...runOf({ calls, speed: { vrampool: speeds(10) } }), stalls };
  const page = renderMarkdown(run, { brief: true });
  expect(page).toContain('| recorded traces | 10 ns |');
  expect(page).toContain('RMM pool, 100 µs against 120 µs');
  expect(page).not.toMatch(/\| 120 µs|Slow/);
});

test('bars are in proportion', () => {
  const svg = renderChart(runOf({ speed: { vrampool: speeds(20), torch: speeds(200) } }));
  expect([...svg.matchAll(/width="(\d+)" height="15"/g)].map((bar) => bar[1])).toEqual([
    '13',
    '130',
  ]);
});

test("a trace's name stays text", () => {
  const run = runOf({ speed: { vrampool: speeds(1, 2) } }, { names: ['<b>|', 'b'] });
  expect(renderMarkdown(run, { byTrace: true })).toContain('| · &#60;b&#62;&#124; | 1 ns |');
});

test('only the generated part of the page is replaced', () => {
  const page = require('node:fs').readFileSync(`${__dirname}/../../docs/performance.md`, 'utf8');
  const once = replaceGenerated(page, 'first $&\n');
  expect(once).toMatch(/^# Performance[^]*first \$&[^]*## Method/);
  expect(replaceGenerated(once, 'second\n')).toBe(replaceGenerated(page, 'second\n'));
  expect(() => replaceGenerated('no markers', '')).toThrow('lacks the markers');
});
