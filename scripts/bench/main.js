// Measures vrampool beside PyTorch's and RMM's allocators. docs/performance.md has the method.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');
const prettier = require('prettier');
const { version } = require('../../package.json');
const { buildWithCMake, hasCMake } = require('../build/steps');
const { GPU_PEERS, OURS, PEERS } = require('./contenders');
const { FIGURES, TRACELESS, listExperiments, runExperiment } = require('./experiments');
const { peerVersions, preparePeers } = require('./peers');
const { renderChart } = require('./report/chart');
const { renderMarkdown, replaceGenerated } = require('./report/markdown');
const { measureStalls } = require('./run-stalls');
const { BUILD, STAND_IN_DRIVER, findGpu } = require('./runner');
const { loadWorkloads } = require('./workloads');

const ROOT = path.join(__dirname, '..', '..');
const DOCS = path.join(ROOT, 'docs');
const CHART = 'performance.svg';

const USAGE = `usage: npm run bench -- [options] TRACE...
A TRACE is an allocation trace, a request log (arrival_ms,prompt_tokens,output_tokens) or a folder.
  --install-peers  download and build PyTorch's and RMM's allocators (500 MB; needs micromamba)
  --ours           measure vrampool alone
  --only A,B       some of: ${FIGURES.join(', ')}
  --page-size SIZE vrampool's pageSize, instead of the automatic one
  --rounds N       timing rounds (3)
  --stand-in       use the stand-in driver even if there is a GPU
  --by-trace       show each trace under its row
  --out FOLDER     where results.json and the workloads go (.cache/bench)
  --write          put a full run into docs/performance.md
  --from FILE      report an earlier results.json instead of measuring`;

function parseOptions() {
  const flag = { type: 'boolean' };
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      'install-peers': flag,
      ours: flag,
      only: { type: 'string', default: FIGURES.join() },
      rounds: { type: 'string', default: '3' },
      'page-size': { type: 'string' },
      'stand-in': flag,
      'by-trace': flag,
      out: { type: 'string' },
      write: flag,
      from: { type: 'string' },
      help: flag,
    },
  });
  const figures = values.only.split(',').map((name) => name.trim());
  const unknown = figures.find((name) => !FIGURES.includes(name));
  if (unknown !== undefined)
    throw new Error(`--only takes ${FIGURES.join(', ')}; not "${unknown}"`);
  if (!/^[1-9]\d?$/.test(values.rounds)) throw new Error('--rounds takes a number from 1 to 99');
  // npm runs scripts in the package's folder, and says where the user was.
  const base = (process.env.npm_lifecycle_event === 'bench' && process.env.INIT_CWD) || '';
  const resolve = (file) => file && path.resolve(base, file);
  return {
    ...values,
    figures,
    rounds: Number(values.rounds),
    paths: positionals.map(resolve),
    out: resolve(values.out) ?? path.join(ROOT, '.cache', 'bench'),
    from: resolve(values.from),
  };
}

function describeMachine(gpu, withPeers) {
  const [file] = fs.readdirSync(path.join(BUILD, 'CMakeFiles')).filter((name) => /^\d/.test(name));
  const compiler = fs.readFileSync(
    path.join(BUILD, 'CMakeFiles', file, 'CMakeCXXCompiler.cmake'),
    'utf8',
  );
  const setting = (name) => compiler.match(`CMAKE_CXX_COMPILER_${name} "(.*)"`)[1];
  const load = os.loadavg()[0];
  const busy =
    load > os.availableParallelism()
      ? ` (busy, at a load of ${load.toFixed(0)}, so times and their ratios are unreliable)`
      : '';
  return {
    gpu,
    description: `${os.cpus()[0].model.trim()}, ${os.availableParallelism()} cores, ${os.type()} ${os.arch()}${busy}`,
    versions: [
      `vrampool ${version}`,
      ...(withPeers ? peerVersions() : []),
      `Node ${process.versions.node}`,
      `${setting('ID').replace('GNU', 'GCC')} ${setting('VERSION')}`,
    ],
  };
}

function requireFull({ pageSize, figures, contenders, workloads }) {
  if (pageSize) throw new Error('--write needs the default settings, without --page-size');
  const withPeers = PEERS.every((peer) => contenders.some(({ id }) => id === peer.id));
  if (!withPeers || !FIGURES.every((name) => figures.includes(name)) || workloads.length === 0) {
    throw new Error('--write needs a full run: the peers, some traces, and no --ours or --only');
  }
}

async function announced(name, measuring) {
  const start = performance.now();
  const result = await measuring();
  console.error(`${name}: ${((performance.now() - start) / 1000).toFixed(0)} s`);
  return result;
}

async function measureAll(options, withPeers) {
  const { figures, rounds, out, 'page-size': pageSize } = options;
  const workloads = await loadWorkloads(options.paths, path.join(out, 'workloads'));
  const gpu = options['stand-in'] ? {} : await findGpu();
  if (gpu.absence) console.error(`Using the stand-in driver (${gpu.absence}).`);
  const hasGpu = gpu.name !== undefined;
  const contenders = [
    OURS,
    ...(withPeers ? PEERS : []),
    ...(hasGpu && !options.ours ? GPU_PEERS : []),
  ].filter(({ needsPools }) => gpu.hasPools || !needsPools);
  const machine = describeMachine(gpu.name, withPeers);
  const run = { machine, pageSize, figures, rounds, contenders, workloads, results: {} };
  if (options.write) requireFull(run);
  const settings = pageSize ? { VRAMPOOL_PAGE_SIZE: pageSize } : {};
  for (const experiment of listExperiments(figures, workloads)) {
    run.results[experiment.name] = await announced(experiment.name, () =>
      runExperiment(experiment, { contenders, rounds, hasGpu, settings }),
    );
  }
  if (figures.includes('stalls')) {
    run.stalls = await announced('stalls', () => measureStalls({ settings }));
  }
  fs.writeFileSync(path.join(out, 'results.json'), JSON.stringify(run, null, 1));
  return run;
}

const tidy = (markdown) => prettier.format(markdown, { parser: 'markdown' });

async function writeDocs(run) {
  requireFull(run);
  const page = path.join(DOCS, 'performance.md');
  const generated = await tidy(renderMarkdown(run, { chart: CHART, brief: true }));
  fs.writeFileSync(page, replaceGenerated(fs.readFileSync(page, 'utf8'), generated));
  fs.writeFileSync(path.join(DOCS, CHART), renderChart(run));
}

async function main() {
  const options = parseOptions();
  if (options.help) return console.log(USAGE);
  let run;
  if (options.from) {
    run = JSON.parse(fs.readFileSync(options.from, 'utf8'));
  } else {
    const install = options['install-peers'];
    const idle =
      options.paths.length === 0 && !options.figures.every((name) => TRACELESS.includes(name));
    if (idle && !install)
      throw new Error(`name at least one trace, or only some of ${TRACELESS.join(', ')}\n${USAGE}`);
    if (!hasCMake()) throw new Error('the benchmark needs CMake 3.19 or later');
    // Some stalls need queued work, which only the tests' driver has.
    const forStalls = options.figures.includes('stalls') ? ['standin'] : [];
    buildWithCMake(['vrampool_bench', 'vrampool_bench_standin', ...forStalls]);
    const withPeers = !options.ours && preparePeers({ install, standInDriver: STAND_IN_DRIVER });
    if (idle) return;
    if (!withPeers && !options.ours) {
      console.error('PyTorch and RMM are left out. To add them: npm run bench -- --install-peers');
    }
    run = await measureAll(options, withPeers);
  }
  process.stdout.write(
    await tidy(renderMarkdown(run, { goals: true, byTrace: options['by-trace'] })),
  );
  if (options.write) await writeDocs(run);
}

main().catch((error) => {
  console.error(`bench: ${error.message}`);
  process.exitCode = 1;
});
