// Usage: node scripts/bench/groups.js [--json] [--beside BUILT_CHECKOUT] [--loads N] [FIGURE...]
// What a group costs and saves, with no GPU. Exits with 1 if a goal is missed.
const { execFileSync, fork } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { createPool } = require('../..');

const ROOT = path.join(__dirname, '..', '..');
const MiB = 2 ** 20;
const WORKERS = 4;
const HIT_ROUNDS = 301;
const HITS = 10_000;
const KILLS = 300;
const REQUESTS = 2000;
const LOADERS = 12;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

function nsPerHit(pool) {
  const began = process.hrtime.bigint();
  for (let i = 0; i < HITS; i++) pool.alloc(65_536).free();
  return Number(process.hrtime.bigint() - began) / HITS;
}

/** Short rounds in turn, so that both sides meet the same machine. */
function hits(group) {
  const [alone, member, other] = [null, group, group].map((name) =>
    createPool({ backend: 'host', limit: '1GiB', group: name }),
  );
  other.alloc('64MiB');
  const rounds = Array.from({ length: HIT_ROUNDS }, () => [alone, member].map(nsPerHit));
  for (const pool of [alone, member, other]) pool.close();
  const [baseline, value] = [0, 1].map((side) => median(rounds.map((round) => round[side])));
  const ratio = median(rounds.map(([outside, inside]) => inside / outside));
  return { name: 'A cached alloc and free, against no group', unit: 'ns', value, baseline, ratio };
}

/** The least limit, in MiB, under which every worker completes its bursts with plain `alloc`. */
async function leastLimit(workers, group) {
  const tell = async (worker, message) => {
    worker.send(message);
    return (await once(worker, 'message'))[0];
  };
  const completes = async (mib) => {
    let ok = true;
    for (const worker of workers) ok &&= await tell(worker, { open: { limit: mib * MiB, group } });
    for (let burst = 0; burst < 3 * WORKERS; burst++) {
      ok &&= await tell(workers[burst % WORKERS], { burst });
    }
    for (const worker of workers) await tell(worker, {});
    return ok;
  };
  let [low, high] = [0, 1024];
  while (high - low > 2) {
    const middle = (low + high) / 2;
    if (await completes(middle)) high = middle;
    else low = middle;
  }
  return high;
}

async function bursts(group) {
  const workers = Array.from({ length: WORKERS }, () =>
    fork(path.join(__dirname, 'groups-worker.js')),
  );
  const baseline = WORKERS * (await leastLimit(workers, null));
  const value = await leastLimit(workers, group);
  for (const worker of workers) worker.disconnect();
  const name = 'The least memory for four workers, against fixed shares';
  return { name, unit: 'MiB', value, baseline, ratio: value / baseline };
}

function handover(group) {
  const storm = path.join(ROOT, 'build', 'fixtures', 'group_storm');
  const { handoverMs } = JSON.parse(execFileSync(storm, [group, 'kill', String(KILLS), '1']));
  const name = `A killed member's share in use again, the slowest of ${handoverMs.length}`;
  const value = Math.max(...handoverMs);
  return { name, unit: 'ms', value, baseline: 100, ratio: value / 100 };
}

/** The sum of what `count` processes give for their shares of the task, after a warm-up. */
async function sumOver(count, root, group, task, total, warmUp = 0) {
  const members = Array.from({ length: count }, () =>
    fork(path.join(__dirname, 'groups-member.js'), [root], { execArgv: ['--no-warnings'] }),
  );
  const all = (...message) =>
    Promise.all(
      members.map(async (member) => {
        member.send(message);
        return (await once(member, 'message'))[0][0];
      }),
    );
  await all('join', `${group}-${members[0].pid}`);
  if (warmUp > 0) await all(task, warmUp);
  const results = await all(task, Math.ceil(total / count));
  for (const member of members) member.disconnect();
  return results.reduce((a, b) => a + b);
}

async function cpu(group, root) {
  const baseline = (await sumOver(4, root, group, 'request', REQUESTS, 10)) / REQUESTS;
  const value = (await sumOver(40, root, group, 'request', REQUESTS, 10)) / REQUESTS;
  const name = 'CPU time a request with 40 members, against 4';
  return { name, unit: 'µs', value, baseline, ratio: value / baseline };
}

async function loads(group, root, count) {
  const value = await sumOver(LOADERS, root, group, 'load', count);
  const name = `Loads by ${LOADERS} members that were refused, against all`;
  return { name, unit: 'loads', value, baseline: count, ratio: value / count };
}

const FIGURES = {
  hits: { measure: hits, goal: 1.05 },
  bursts: { measure: bursts, goal: 0.5 },
  handover: { measure: handover, goal: 1 },
  cpu: { measure: cpu, goal: 3, compares: true },
  loads: { measure: loads, goal: 0, compares: true },
};

async function main() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      json: { type: 'boolean' },
      beside: { type: 'string' },
      loads: { type: 'string', default: '10000' },
    },
  });
  const names = positionals.length > 0 ? positionals : Object.keys(FIGURES);
  const unknown = names.find((name) => !Object.hasOwn(FIGURES, name));
  if (unknown) throw new Error(`No figure is called ${unknown}: ${Object.keys(FIGURES)}.`);
  if (!/^[1-9]\d*$/.test(values.loads)) throw new Error('--loads must be a whole number from 1.');
  const beside = values.beside && path.resolve(values.beside);
  if (beside && !fs.existsSync(path.join(beside, 'dist')))
    throw new Error(`${beside} is not built.`);
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-bench-'));
  const group = path.join(folder, 'group');
  try {
    const rows = [];
    for (const { measure, goal, compares } of names.map((name) => FIGURES[name])) {
      rows.push({ ...(await measure(group, ROOT, Number(values.loads))), goal });
      if (!beside || !compares) continue;
      const other = await measure(group, beside, Number(values.loads));
      rows.push({ ...other, name: `The same in ${values.beside}` });
    }
    const rounded = (_, value) => (typeof value === 'number' ? +value.toFixed(3) : value);
    if (values.json) console.log(JSON.stringify(rows));
    else console.table(JSON.parse(JSON.stringify(rows, rounded)));
    process.exitCode = rows.every(({ ratio, goal = ratio }) => ratio <= goal) ? 0 : 1;
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

main().catch((error) => {
  console.error(error.message);
  process.exit(2);
});
