// The rows of the table. Each is a series with a label and a format.
const { CARDS } = require('../serving');
const { geometricMean, largest, sum } = require('./statistics');

const KINDS = ['recorded', 'serving'];
const CARD_SIZES = CARDS.map(({ gibibytes }) => gibibytes);

const whole = (value) => Math.round(value).toLocaleString('en-US');
const short = (value) => (value >= 99.5 || value === 0 ? whole(value) : value.toPrecision(2));
const factor = (value) => `${value >= 100 ? whole(value) : value.toFixed(2)}×`;
const ratio = (value) => `${value.toFixed(4)}×`;
const percent = (share) => `${(share * 100).toFixed(1)}%`;

function duration(ns) {
  if (ns === 0) return '0';
  const power = Math.min(3, Math.max(0, Math.floor(Math.log10(ns * 1.0005) / 3)));
  return `${Number((ns / 1000 ** power).toPrecision(3))} ${['ns', 'µs', 'ms', 's'][power]}`;
}

const series = (experiment, value, combine, format) => ({
  experiment,
  value: typeof value === 'string' ? (figures) => figures[value] : value,
  combine,
  format,
  workloads: () => true,
});

const ofKind = (kind, base) => ({ ...base, workloads: (workload) => workload.kind === kind });
const onCard = (size, base) => ({ ...base, workloads: ({ card }) => card === size });
const overLive = (name) => (figures, workload) => figures[name] / workload.peakLiveBytes;
const modelled = (name, combine, experiment = 'tightCalls') =>
  series(experiment, (figures) => figures[name] * 1000, combine, duration);
const scaling = (name, figure, format) => ({
  ...series('scaling', figure, sum, format),
  cases: [{ name }],
});

const capacity = series('capacity', overLive('capacityBytes'), geometricMean, ratio);
const SERIES = {
  capacity,
  worstCapacity: { ...capacity, combine: largest },
  reserved: series('reserved', overLive('peakReservedBytes'), geometricMean, ratio),
  speed: series('speed', 'nsPerOp', geometricMean, duration),
  calls: (experiment, pass) => series(experiment, `calls${pass}`, sum, whole),
  driverTime: modelled('modelledUs1', sum),
  roomyDriverTime: modelled('modelledUs1', sum, 'calls'),
  scaling: (name, pattern) => scaling(name, `${pattern}NsPerOp`, duration),
  hostBytes: scaling('many', 'hostBytesPerBuffer', whole),
  waste: (name) => ({
    ...series('waste', (f) => f.servedBytes / f.freedBytes, sum, percent),
    cases: [{ name }],
  }),
  threads: series('threads', 'opsPerSecond', geometricMean, (value) => short(value / 1e6)),
};

const row = (label, base, more) => ({ ...base, label, ...more });
const onPage = (each) => ({ ...each, onPage: true });
const byKind = (base, more) => KINDS.map((kind) => row(`${kind} traces`, ofKind(kind, base), more));

function callRows(experiment) {
  return KINDS.flatMap((kind) => {
    const calls = (pass) => ofKind(kind, SERIES.calls(experiment, pass));
    return [
      ...['cold', 'second', 'third'].map((name, i) => row(`${kind}, ${name} pass`, calls(i + 1))),
      row(`${kind}, third pass, \`maxSplitSize\``, calls(3), { variant: 'split' }),
    ];
  });
}

const latencyRows = (when, experiment) => [
  row(`${when}, 99.9th percentile`, series(experiment, 'p999Ns', geometricMean, duration)),
  row(`${when}, slowest`, series(experiment, 'slowestNs', largest, duration)),
];

const scalingRows = (what, pattern) => [
  row(`${what}, 1,000 live`, SERIES.scaling('few', pattern)),
  row(`${what}, 1,000,000 live`, SERIES.scaling('many', pattern)),
];

/**
 * A row with a `variant` shows that way of running our allocator, alone. `byTrace` rows also
 * report the single traces on which a peer wins. docs/performance.md shows only those `onPage`.
 */
const SECTIONS = [
  {
    title: 'Smallest capacity over peak live',
    rows: [
      ...byKind(capacity, { byTrace: true }),
      ...CARD_SIZES.map((size) => row(`serving on ${size} GiB`, onCard(size, capacity))),
      row('worst trace', SERIES.worstCapacity),
    ].map(onPage),
  },
  { title: 'Peak reserved over peak live, 2× limit', rows: byKind(SERIES.reserved) },
  {
    title: 'Freed bytes that serve another size',
    rows: [
      row('12 MiB freed between 1.125 MiB, for 32 MiB', SERIES.waste('mixed'), {
        higherIsBetter: true,
      }),
      row('511 in 512 of 4 KiB freed, for 256 bytes', SERIES.waste('tiny'), {
        higherIsBetter: true,
      }),
    ],
  },
  {
    title: 'Warm time per operation',
    rows: [
      ...byKind(SERIES.speed, { byTrace: true }).map(onPage),
      ...KINDS.map((kind) =>
        row(`${kind} traces, from JavaScript`, ofKind(kind, SERIES.speed), { variant: 'js' }),
      ).map(onPage),
    ],
  },
  {
    title: 'Single calls',
    rows: [
      ...latencyRows('warm', 'latency'),
      ...latencyRows('cold at 1.05×', 'tightLatency'),
      row(
        'cold at 1.05×, slowest in the driver (modelled)',
        modelled('slowestModelledUs1', largest),
      ),
    ],
  },
  { title: 'Driver calls, no limit', rows: callRows('calls') },
  { title: 'Driver calls at 1.05×', rows: callRows('tightCalls') },
  { title: 'Driver time, no limit, cold (modelled)', rows: byKind(SERIES.roomyDriverTime) },
  { title: 'Driver time at 1.05×, cold (modelled)', rows: byKind(SERIES.driverTime).map(onPage) },
  {
    title: 'Many live buffers',
    rows: [
      ...scalingRows('fixed working set', 'fixed'),
      ...scalingRows('random frees', 'random'),
      row('host bytes a buffer', SERIES.hostBytes),
    ],
  },
  {
    title: 'Two threads on one pool',
    rows: [row('million operations a second', SERIES.threads, { higherIsBetter: true })],
  },
];

module.exports = {
  CARD_SIZES,
  KINDS,
  SECTIONS,
  SERIES,
  duration,
  factor,
  ofKind,
  onCard,
  percent,
  ratio,
  whole,
};
