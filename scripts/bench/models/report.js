// Each group's figures as the rows of a table, and as goals that are met or missed.
const path = require('node:path');
const { formatSize } = require('../../../dist/base/size');
const { table } = require('../../../dist/base/table');
const { duration, factor } = require('../report/rows');
const { REQUESTS } = require('./costs');
const { GiB } = require('./weights');

const milliseconds = (ms) => duration(ms * 1e6);
const number = (value) => `${Number(value.toPrecision(3))}`;
const ratioOf = ({ value, baseline }) => value / baseline;

const row = (name, format, pair) => [
  `  ${name}`,
  format(pair.value),
  format(pair.baseline),
  pair.baseline > 0 ? factor(ratioOf(pair)) : '',
  pair.bound === undefined ? '' : format(pair.bound),
];

/** `cases` are `[label, figures]`, and the goal is met if it holds for `figure` of each. */
function goal(text, cases, figure, format, holds) {
  const parts = cases.map(([label, figures]) => `${format(figure(figures))} ${label}`.trim());
  return { text, measured: parts.join(', '), met: cases.every(([, each]) => holds(figure(each))) };
}

const atMost = (bound) => (value) => value <= bound;
const ours = ({ value }) => value;

const noFailure = (cases, messagesOf) =>
  goal(
    'No request fails',
    cases,
    messagesOf,
    (messages) => (messages.length > 0 ? `${messages.length} ("${messages[0]}")` : '0'),
    (messages) => messages.length === 0,
  );

function costs(figures, { other } = {}) {
  const calls = Object.entries({
    'A cached alloc and free': 'hitNs',
    'A lease with one buffer': 'leaseNs',
  });
  const queues = Object.keys(REQUESTS).map((name) => [
    `for ${name}`,
    { value: figures[`many ${name}`], baseline: figures[`few ${name}`] },
  ]);
  const noSlower = ([label, key]) =>
    goal(
      `${label} is at most 5% slower than in the other checkout`,
      [['', key]],
      () => figures[key] / other[key],
      factor,
      atMost(1.05),
    );
  return {
    rows: [
      ['Processor time'],
      ...calls.map(([label, key]) => [`  ${label}`, duration(figures[key])]),
      [`A request among ${10 * figures.waiters} at once, against ${figures.waiters}`],
      ...queues.map(([label, pair]) => row(`Processor time ${label}`, duration, pair)),
    ],
    goals: [
      ...(other ? calls.map(noSlower) : []),
      goal(
        'Ten times the waiters cost at most twice as much each',
        queues,
        ratioOf,
        factor,
        atMost(2),
      ),
    ],
  };
}

const many = ({ count, loadNs, wakeNs, failures }) => ({
  rows: [
    [`${count} models of 16 MiB in 256 MiB, all asked for at once`],
    ['  Processor time of a load', duration(loadNs)],
    ['  Processor time of a wake', duration(wakeNs)],
    ['  Failures', `${failures.length}`],
  ],
  goals: [noFailure([[`among ${count} models`, failures]], (messages) => messages)],
});

/** A line is `[label, key, format]`, and then the range that is its goal, if it has one. */
function turns(title, ...lines) {
  return ({ value, baseline, bound }) => ({
    rows: [
      [`${title}, against reloading`],
      ...lines.map(([label, key, format]) =>
        row(label, format, { value: value[key], baseline: baseline[key], bound: bound[key] }),
      ),
    ],
    goals: lines.flatMap(([label, key, format, range]) => {
      if (!range) return [];
      const { least = 0, most = Infinity } = range;
      const text = `${label}, at ${least ? `least ${format(least)}` : `most ${format(most)}`}`;
      return { text, measured: format(value[key]), met: value[key] >= least && value[key] <= most };
    }),
  });
}

const TURNS = {
  streams: turns(
    'Two streams of 10 ms tokens, 5 GiB each in 8',
    ['Tokens a second', 'perSecond', number, { least: 70 }],
    ["A stream's longest stall", 'stallMs', milliseconds, { most: 650 }],
  ),
  pipeline: turns('Embed, rerank and chat, 9.5 GiB in 8', [
    'First token',
    'meanMs',
    milliseconds,
    { most: 330 },
  ]),
  cycle: turns('Four 3 GiB models in a cycle, in 10', [
    'Bytes over the optimum',
    'overOptimum',
    factor,
    { most: 1.1 },
  ]),
  priority: turns(
    'A 2 GiB model beside busy ones of 15, 7 and 7, in 16',
    ['Median latency with priority', 'medianMs', milliseconds, { most: 50 }],
    ['90th percentile', 'p90Ms', milliseconds],
  ),
  log: (figures, { file, limit, streaming }) =>
    turns(
      `${path.parse(file).name}${streaming ? ' as streams' : ''} in ${formatSize(limit)}`,
      ['Median latency', 'medianMs', milliseconds],
      ['99th percentile', 'p99Ms', milliseconds],
    )(figures),
};

function leases({ empty, withBuffer, turns, driverCalls }) {
  const cases = Object.entries({ empty, 'with a buffer': withBuffer });
  const alternating = [[`in ${turns} turns each`, driverCalls]];
  return {
    rows: [
      ['A lease of an awake model, against admit'],
      ...cases.map(([label, pair]) => row(`Processor time, ${label}`, duration, pair)),
      row(`Driver calls of two models in ${turns} turns each`, String, driverCalls),
    ],
    goals: [
      goal('A lease costs at most twice an admit', cases, ratioOf, factor, atMost(2)),
      goal('A lease costs at most 5 µs', cases, ours, duration, atMost(5000)),
      goal('Two awake models alternate with no driver call', alternating, ours, String, atMost(0)),
    ],
  };
}

function swaps({ bytes, shapes, partial, copyMs }) {
  const cases = shapes.map((shape) => [
    shape.buffers === 1 ? 'with one buffer' : `with ${shape.buffers} tensors`,
    shape,
  ]);
  const overCopy = ({ warmMs }) => warmMs / copyMs;
  const stall = ({ stallMs }) => stallMs.value;
  return {
    rows: [
      [`A swap of two ${number(bytes / GiB)} GiB models, against a one-way copy`],
      ...cases.flatMap(([label, { warmMs, coldMs }]) => [
        row(`Warm, ${label}`, milliseconds, { value: warmMs, baseline: copyMs }),
        row(`The first, ${label}`, milliseconds, { value: coldMs, baseline: copyMs }),
      ]),
      row('In 1.75× a model, against a copy of a quarter', milliseconds, partial),
      ["The event loop's longest stall in those swaps, against an idle loop"],
      ...cases.map(([label, { stallMs }]) => row(`Models ${label}`, milliseconds, stallMs)),
    ],
    goals: [
      goal('A warm swap takes at most 1.25× a one-way copy', cases, overCopy, factor, atMost(1.25)),
      goal(
        'A partial swap takes at most 1.3× a copy of what moves',
        [['', partial]],
        ratioOf,
        factor,
        atMost(1.3),
      ),
      goal('The event loop stalls for at most 5 ms', cases, stall, milliseconds, atMost(5)),
    ],
  };
}

function traffic({ count, models, clients, runMs, wakeMs, modes }) {
  const cases = modes.map((mode) => [
    mode.exclusive ? 'with one run at a time' : 'with runs that overlap',
    mode,
  ]);
  const pair = (mode, key) => ({ value: mode.value[key], baseline: mode.baseline[key] });
  const over = (key) => (mode) => ratioOf(pair(mode, key));
  const starving = 'None starves: the longest wait is at most that in order of arrival';
  const throughput = 'Throughput is at least 3× that in order of arrival';
  return {
    rows: [
      [`${count} runs of ${runMs} ms, ${models} models, ${clients} clients, against arrival order`],
      row('A mean wake, against its load', milliseconds, wakeMs),
      ...cases.flatMap(([label, mode]) => [
        row(`Requests a second, ${label}`, number, pair(mode, 'perSecond')),
        row('  Swaps a request', number, pair(mode, 'swapsPerRequest')),
        row('  Wait, 99th percentile', milliseconds, pair(mode, 'p99WaitMs')),
        row('  Longest wait', milliseconds, pair(mode, 'longestWaitMs')),
        row('  Failures', ({ length }) => `${length}`, pair(mode, 'failures')),
      ]),
    ],
    goals: [
      noFailure(cases, ({ value }) => value.failures),
      goal(starving, cases, over('longestWaitMs'), factor, atMost(1)),
      goal(throughput, cases, over('perSecond'), factor, (ratio) => ratio >= 3),
    ],
  };
}

function render(reports) {
  const other = reports.some(({ otherRows }) => otherRows) ? 'Other checkout' : '';
  const rows = [
    ['', 'Measured', 'Against', 'Ratio', 'Bound', other],
    ...reports.flatMap(({ rows, otherRows }) =>
      rows.map((cells, i) => [
        ...[0, 1, 2, 3, 4].map((at) => cells[at] ?? ''),
        otherRows?.[i][1] ?? '',
      ]),
    ),
  ];
  const verdicts = reports
    .flatMap(({ goals }) => goals)
    .map(({ text, measured, met }) => `- ${met ? 'Met' : 'Missed'}. ${text}: ${measured}.`);
  return `${table(rows, { right: [1, 2, 3, 4, 5] })}\n\n${verdicts.join('\n')}`;
}

module.exports = { REPORTS: { costs, leases, swaps, many, traffic, ...TURNS }, render };
