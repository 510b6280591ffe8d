// The command's flags, exit codes and JSON, on the trace that the release wrote.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { gzipSync } = require('node:zlib');
const { pick, printShape, printValues } = require('../facts');
const { writeModel } = require('./model');

const program = path.join('node_modules/vrampool', require('vrampool/package.json').bin.vrampool);
const TRACE = 'released/trace.csv';
const POOL =
  '--reserve 128MiB --limit=2GiB --max-split-size 256MiB --buckets-per-alloc 64 ' +
  '--layout pages --page-size 4MiB';
const MORE = '--backend simulated --device 0 --idle-release-ms 60000 --debug';
/** The manual promises that replay takes these, and not that any command lists them. */
const REPLAY_ONLY = ['--retry', '--ignore-sleeps'];

function run(name, line, options) {
  const args = [program, ...line.split(' ').filter(Boolean)];
  const { status, stdout } = spawnSync(process.execPath, args, { encoding: 'utf8', ...options });
  printValues(`${name} exit code`, status);
  return stdout;
}

/** `fields` are those whose values are kept too. */
function runJson(name, line, ...fields) {
  const result = JSON.parse(run(name, `${line} --json`));
  printShape(name, result);
  printValues(name, pick(result, ...fields));
  return result;
}

const printConfig = (name, { config }) =>
  printValues(`${name}.config`, { ...config, trace: config.trace !== null });

for (const command of ['doctor', 'plan', 'replay', 'report', 'tune']) {
  for (const [flag] of run(`${command} --help`, `${command} --help`).matchAll(
    /(?<= )--?[a-z][\w-]*/g,
  )) {
    if (!REPLAY_ONLY.includes(flag)) console.log(`${command} --help lists ${flag}`);
  }
}
for (const line of ['', '-h', 'help replay', '-v']) run(`vrampool ${line}`.trim(), line);
runJson('--help', '--help');
runJson('--version', '--version');

const REPLAYED = ['completed', 'passes', 'events', 'peakRequestedBytes'];
const everyFlag = `${POOL} ${MORE} --trace replayed.csv --repeat 2 --min-capacity`;
const replay = runJson('replay', `replay ${TRACE} ${everyFlag}`, ...REPLAYED);
printConfig('replay', replay);
printValues('replay.refusals', pick(replay.refusals, 'recorded', 'judged', 'fitting'));
fs.writeFileSync('trace.csv.gz', gzipSync(fs.readFileSync(TRACE)));
runJson('replay of gzip', 'replay trace.csv.gz', ...REPLAYED);
const { failure } = runJson('replay that fails', `replay ${TRACE} --limit 32MiB`, 'completed');
printValues('replay that fails.failure', pick(failure, 'row', 'line', 'bytes', 'reason'));
run('replay as text', `replay -- ${TRACE}`);

runJson('tune', `tune ${TRACE} ${POOL} --headroom 10 --device 0`, 'fits', 'layout', 'askedGpu');
runJson('tune that fails', `tune ${TRACE} --limit 32MiB --layout pages`, 'fits');

runJson('report', `report ${TRACE} ${POOL} --output long.html`, 'completed');
runJson('report of a failure', `report ${TRACE} --limit 32MiB -o short.html`, 'completed');
run('report as text', `report ${TRACE}`);
for (const page of ['long.html', 'short.html', 'report.html']) {
  printValues(`report writes ${page}`, fs.readFileSync(page, 'utf8').includes('<html'));
}

// How much a replay swaps depends on the policy, so only its verdicts are facts.
const TURNS = 'released/turns.csv';
for (const flags of [
  '',
  ' --ignore-sleeps --retry --limit 96MiB',
  ' --ignore-sleeps --limit 64MiB',
]) {
  const result = JSON.parse(run(`replay of models${flags}`, `replay ${TURNS}${flags} --json`));
  printValues(`replay of models${flags}`, pick(result, 'completed'));
  printShape('replay of models', pick(result, 'swaps', 'movedBytes'));
}
run('replay with a limit for a model', `replay ${TURNS} --model-limits chat=16MiB`);
run('replay with a limit for a tag', `replay ${TURNS} --tag-limits batch=4MiB`);
const tuned = JSON.parse(run('tune of models', `tune ${TURNS} --limit 1GiB --layout pages --json`));
printValues('tune of models', pick(tuned, 'fits', 'takesTurns'));
run('report of models', `report ${TURNS} --output models.html`);

printConfig('doctor', runJson('doctor', `doctor ${POOL} ${MORE} --trace doctor.csv`, 'ok'));
runJson('doctor on a GPU', 'doctor --backend cuda --limit 256MiB', 'ok');
runJson('doctor that fails', 'doctor --backend cuda --device 99', 'ok');

const PLANNED = ['fits', 'dtype', 'context', 'requests', 'kvBytesPerToken', 'requestBytes'];
const plan = `plan ${writeModel()} --host-memory 32GiB`;
const gpu = '--gpu-memory 24GiB --compute-capability 8.6 --cuda-version 12.4 --headroom 2GiB';
const load = '--dtype fp16 --context 512 --requests 4 --activations 8MiB --kv-bytes-per-token 4KiB';
runJson('plan', `${plan} ${gpu} ${load}`, ...PLANNED, 'limitBytes');
runJson('plan for a CPU', `${plan} --cpu`, ...PLANNED);
runJson('plan that fails', `${plan} --device 0 --requests 1000000`, 'fits');

const MISTAKES = {
  'unknown command': 'repaly',
  'unknown flag': `replay ${TRACE} --limt 1GiB`,
  'missing operand': 'replay',
  'surplus operand': `replay ${TRACE} ${TRACE}`,
  'missing value': `replay ${TRACE} --limit`,
  'bad number': `replay ${TRACE} --snapshot-device x`,
  'bad setting': `replay ${TRACE} --limit much`,
  'missing file': 'replay missing.csv',
};
for (const [name, line] of Object.entries(MISTAKES)) {
  printValues(`${name}.error`, pick(runJson(name, line).error, 'code'));
}
run('full disk', '--version', { stdio: ['ignore', fs.openSync('/dev/full', 'w'), 'ignore'] });
