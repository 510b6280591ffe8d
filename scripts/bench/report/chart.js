// The chart: memory, time and driver time as bars, for recorded and for serving traces.
const { OURS } = require('../contenders');
const { KINDS, SERIES, duration, ofKind } = require('./rows');
const { cellOf } = require('./series');

const MEMORY_AND_TIME = [
  {
    title: 'Memory needed above peak live',
    series: SERIES.capacity,
    length: (value) => (value - 1) * 100,
    format: (percent) => `${percent.toFixed(percent < 1 ? 2 : 1)}%`,
  },
  { title: 'Warm time per operation', series: SERIES.speed },
];
// At 1.05×, most peers fail some recorded trace, which would leave no bars to compare.
const PANELS = {
  recorded: [
    ...MEMORY_AND_TIME,
    { title: 'Cold driver time, no limit (modelled)', series: SERIES.roomyDriverTime },
  ],
  serving: [
    ...MEMORY_AND_TIME,
    { title: 'Cold driver time at 1.05× (modelled)', series: SERIES.driverTime },
  ],
};

const SIZE = { margin: 16, labels: 140, panel: 250, bar: 130, row: 22, heading: 48 };
const COLOUR = { ours: '#0b6bcb', peer: '#8c959f', text: '#1f2328', faint: '#59636e' };

const text = (x, y, content, style = '') => `<text x="${x}" y="${y}"${style}>${content}</text>`;

function drawPanel(run, kind, { title, series, length = (v) => v, format = duration }, x, y) {
  const cells = run.contenders.map(({ id }) => cellOf(run, ofKind(kind, series), id));
  // A total over fewer traces cannot be compared, so whoever fails some gets no bar.
  const lengths = cells.map((cell) => (cell?.failed === 0 ? length(cell.value) : 0));
  const longest = Math.max(...lengths) || 1;
  const bars = cells.flatMap((cell, i) => {
    const top = y + i * SIZE.row;
    if (cell?.failed !== 0) {
      const why = cell ? `out of memory on ${cell.failed} of the traces` : 'not measured';
      return [text(x, top + 12, why, ` fill="${COLOUR.faint}" font-style="italic"`)];
    }
    const width = Math.max(1, Math.round((lengths[i] / longest) * SIZE.bar));
    const fill = run.contenders[i].id === OURS.id ? COLOUR.ours : COLOUR.peer;
    return [
      `<rect x="${x}" y="${top}" width="${width}" height="15" fill="${fill}"/>`,
      text(x + width + 6, top + 12, format(lengths[i])),
    ];
  });
  return [text(x, y - 10, title, ' font-weight="bold"'), ...bars];
}

function renderChart(run) {
  const kinds = KINDS.filter((kind) => run.workloads.some((each) => each.kind === kind));
  const band = SIZE.heading + run.contenders.length * SIZE.row;
  const width = SIZE.margin + SIZE.labels + PANELS.serving.length * SIZE.panel;
  const height = kinds.length * band + 40;
  const shapes = kinds.flatMap((kind, k) => {
    const y = k * band + SIZE.heading - 8;
    return [
      text(
        SIZE.margin,
        y - 10,
        `${kind.toUpperCase()} TRACES`,
        ` fill="${COLOUR.faint}" font-size="11"`,
      ),
      ...run.contenders.map(({ label }, i) => text(SIZE.margin, y + i * SIZE.row + 12, label)),
      ...PANELS[kind].flatMap((panel, p) =>
        drawPanel(run, kind, panel, SIZE.margin + SIZE.labels + p * SIZE.panel, y),
      ),
    ];
  });
  const note = `Shorter is better. Measured on ${run.machine.gpu ? 'a GPU' : 'a stand-in driver, with no GPU'}.`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${COLOUR.text}">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    ...shapes,
    text(SIZE.margin, height - 16, note, ` fill="${COLOUR.faint}"`),
    '</svg>\n',
  ].join('\n');
}

module.exports = { renderChart };
