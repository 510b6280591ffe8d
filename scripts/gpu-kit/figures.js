// `node scripts/gpu-kit/figures.js [REPORT]`: keeps a real card's report, and writes
// docs/gpu-results.md from the one that is kept.
const fs = require('node:fs');
const path = require('node:path');
const { Failure, main, readIfThere, root } = require('../build/tools');

const KEPT = path.join(__dirname, 'report.txt');
const PAGE = path.join(root, 'docs/gpu-results.md');

const INTRODUCTION = `# Results on a GPU

<!-- Written by scripts/gpu-kit/figures.js. Do not edit. -->`;
const NONE = `**The [GPU kit](gpu-kit.md) has not run on a GPU,** so there are no figures from one. Every
other page's figures come from stand-in drivers or from the CPU.`;

const BENCHMARKS = ['Native benchmark', "PyTorch's allocator in that benchmark"];
const ALLOCATORS = {
  'cuda-malloc': 'cudaMalloc',
  'cuda-malloc-async': 'cudaMallocAsync',
  'peers/torch.so': 'PyTorch',
};
const COLUMNS = [
  ['A warm call, ns', 'speed', (line) => line.nsPerOp],
  ['Cold median, ns', 'latency', (line) => line.medianNs],
  ['Cold 99.9th percentile, ns', 'latency', (line) => line.p999Ns],
  ['Two threads, million calls a second', 'threads', (line) => line.opsPerSecond / 1e6],
  ['Peak held, MiB', 'usage', (line) => line.peakReservedBytes / 2 ** 20],
];

const figure = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const jsonIn = (text = '') => /```json\n(.*?)\n```/s.exec(text)?.[1] ?? '';

function table(head, rows) {
  const rule = head.map((_, i) => (i === 0 ? '---' : '---:'));
  return [head, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function benchmark(sections) {
  // A step that ran out of time still has whole lines.
  const lines = BENCHMARKS.flatMap(
    (title) => jsonIn(sections.get(title)).match(/^{.*}$/gm) ?? [],
  ).map((line) => JSON.parse(line));
  const rows = [...new Set(lines.map((line) => line.allocator))].map((name) => [
    ALLOCATORS[name] ?? name,
    ...COLUMNS.map(([, measurement, pick]) => {
      const line = lines.find((one) => one.allocator === name && one.measurement === measurement);
      if (!line) return 'not run';
      return line.completed ? figure(pick(line)) : 'out of memory';
    }),
  ]);
  if (rows.length === 0) return undefined;
  const head = ['Allocator', ...COLUMNS.map(([name]) => name)];
  return `A generated workload of 500 MiB, with no limit.\n\n${table(head, rows)}`;
}

function runtimes(text) {
  const rows = JSON.parse(jsonIn(text)).speeds.map(({ of, stockPerSecond, perSecond, ratio }) => [
    of,
    ...[stockPerSecond, perSecond, ratio].map(figure),
  ]);
  return table(['A second', 'As published', 'With `vrampool/register`', 'Ratio'], rows);
}

/** The page, from the text of a report or from none. */
function render(report) {
  if (report === undefined) return `${INTRODUCTION}\n\n${NONE}\n`;
  const [head, ...rest] = report.split(/^## /m);
  if (!/^# vrampool GPU report\n.*^- GPU: /ms.test(head)) {
    throw new Failure('That is no report of a run of the GPU kit on a GPU.');
  }
  if (/stand-in driver, not a GPU/.test(head)) {
    throw new Failure('That report is from the stand-in driver, whose figures mean nothing.');
  }
  const sections = new Map(rest.map((text) => text.split(/\n(.*)/s, 2)));
  const ifOk = (title, format = (text) => text) => [
    title,
    head.includes(`| ${title} | ok`) && format(sections.get(title)),
  ];
  const parts = [
    ifOk('Driver call costs'),
    ifOk('Sleep and wake'),
    ifOk('Models that take turns'),
    ['Allocators', benchmark(sections)],
    ifOk('PyTorch training'),
    ifOk('Runtimes with and without the pool', runtimes),
  ].filter(([, text]) => text);
  const source =
    'From one run of the [GPU kit](gpu-kit.md), whose report is `scripts/gpu-kit/report.txt`.';
  const body = parts.map(([title, text]) => `## ${title}\n\n${text}`);
  return [INTRODUCTION, source, head.replace(/.*\n/, ''), ...body].join('\n\n');
}

async function write() {
  const file = process.argv[2];
  if (file && !fs.existsSync(file)) throw new Failure(`There is no file ${file}.`);
  const page = render(readIfThere(file ?? KEPT));
  if (file) fs.copyFileSync(file, KEPT);
  const prettier = require('prettier');
  const options = { ...(await prettier.resolveConfig(PAGE)), filepath: PAGE };
  fs.writeFileSync(PAGE, await prettier.format(page, options));
  console.log(`Wrote ${path.relative(process.cwd(), PAGE)}`);
}

if (require.main === module) main(write);

module.exports = { KEPT, PAGE, render };
