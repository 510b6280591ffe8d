// `node turns.js MIB`: the stream, the pipeline and the partial swap of the benchmark of models on
// this machine's GPU, scaled so that the models of each take at most MIB in all. Prints Markdown.
const { partialSwap } = require('../bench/models/swaps');
const { measure } = require('../bench/models/turns');
const { MiB } = require('../bench/models/weights');

const SKIPPED = 77;

function hasPages() {
  const pool = require('../..').createPool({ backend: 'cuda' });
  const { layout } = pool.config;
  pool.close();
  return layout === 'pages';
}

async function main(mebibytes) {
  if (!hasPages()) {
    console.log('The driver cannot move pages.');
    process.exitCode = SKIPPED;
    return;
  }
  const unit = (mebibytes / 16) * MiB;
  const { value: streams } = await measure({ workload: 'streams', unit, count: 100 });
  const { value: pipeline } = await measure({ workload: 'pipeline', unit, count: 8 });
  const swap = await partialSwap(4 * unit, 7);
  const rows = [
    ['Two streams of 10 ms tokens, 5 units each in 8: tokens a second', streams.perSecond],
    ['Their longest stall, ms', streams.stallMs],
    ['A pipeline of 155 ms through 9.5 units in 8, ms', pipeline.meanMs],
    ['A swap of two models of 4 units in 7, ms', swap.value],
    ['A copy of 1 unit from pageable memory, ms', swap.baseline],
  ];
  console.log(`A unit is ${unit / MiB} MiB. The models' runs are timers.\n`);
  console.log('| Work | Measured |\n| --- | ---: |');
  for (const [name, value] of rows) console.log(`| ${name} | ${value.toFixed(1)} |`);
}

main(Number(process.argv[2]));
