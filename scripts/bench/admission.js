// Usage: node scripts/bench/admission.js [--json] REQUEST_LOG...
// Exits with 1 if a request fails, starves, is overtaken or is admitted late.
const fs = require('node:fs');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { METHODS, overload } = require('./overload');
const { parseRequestLog } = require('./request-log');

const seconds = (ms) => `${(ms / 1000).toFixed(0)} s`;

function tableRow({ memoryUse, medianWaitMs, maxWaitMs, durationMs, ...counts }) {
  return {
    ...counts,
    memoryUse: memoryUse === null ? '' : `${(100 * memoryUse).toFixed(1)}%`,
    medianWait: seconds(medianWaitMs),
    maxWait: seconds(maxWaitMs),
    duration: seconds(durationMs),
  };
}

async function main() {
  const { values, positionals } = parseArgs({
    options: { json: { type: 'boolean' } },
    allowPositionals: true,
  });
  if (positionals.length === 0) {
    throw new Error('Usage: node scripts/bench/admission.js [--json] REQUEST_LOG...');
  }
  const results = [];
  for (const file of positionals) {
    const log = parseRequestLog(fs.readFileSync(file, 'utf8'), file);
    for (const method of Object.keys(METHODS)) {
      results.push({ log: path.parse(file).name, method, ...(await overload(log, method)) });
    }
  }
  if (values.json) console.log(JSON.stringify(results));
  else console.table(results.map(tableRow));
  const broken = (r) => r.method !== 'alloc' && r.failed + r.starved + r.overtaken + r.late > 0;
  process.exitCode = results.some(broken) ? 1 : 0;
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 2;
});
