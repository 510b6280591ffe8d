// Turns the files on the command line into workloads that every allocator replays alike.
const fs = require('node:fs');
const path = require('node:path');
const { Op } = require('../../dist/tools/trace/batch');
const { readTrace } = require('../../dist/tools/trace/read');
const { encodeOps } = require('./ops-file');
const { isRequestLog, parseRequestLog } = require('./request-log');
const { CACHE_LAYOUTS, cardsFor, servingTrace } = require('./serving');

const HEAD_BYTES = 65536;
const MOST_ROWS = 5_000_000;
const MOST_LIVE_BYTES = 2 ** 38;

function expand(argument) {
  if (!fs.statSync(argument).isDirectory()) return [argument];
  const names = fs.readdirSync(argument).filter((name) => /\.(csv|pickle)(\.gz)?$/i.test(name));
  if (names.length === 0) throw new Error(`${argument} holds no .csv or .pickle file`);
  return names.sort().map((name) => path.join(argument, name));
}

function decode(bytes) {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  return new TextDecoder(encoding).decode(bytes);
}

function head(file) {
  const bytes = Buffer.alloc(HEAD_BYTES);
  const descriptor = fs.openSync(file);
  try {
    return bytes.subarray(0, fs.readSync(descriptor, bytes));
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Keeps only allocations and frees that have bytes, and ends by freeing what is still live. */
function closedOps(trace) {
  const ops = [];
  const live = new Map();
  for (const batch of trace.batches) {
    for (let i = 0; i < batch.length; i++) {
      if (batch.op[i] > Op.free || batch.bytes[i] === 0) continue;
      const isAlloc = batch.op[i] === Op.alloc;
      const op = { bytes: batch.bytes[i], slot: batch.slot[i], stream: batch.stream[i], isAlloc };
      if (isAlloc) live.set(op.slot, op);
      else live.delete(op.slot);
      ops.push(op);
    }
  }
  return ops.concat([...live.values()].map((op) => ({ ...op, isAlloc: false })));
}

async function convert(file, name, kind, folder) {
  const trace = await readTrace(file, { onWarning: console.warn });
  try {
    const { rows, peakLiveBytes } = trace;
    if (peakLiveBytes === 0) throw new Error(`${file} allocates nothing`);
    if (rows > MOST_ROWS || peakLiveBytes > MOST_LIVE_BYTES) {
      throw new Error(`${file} is past the benchmark's limits of ${MOST_ROWS} rows and 256 GiB`);
    }
    const opsFile = path.join(folder, `${name}.ops`);
    fs.writeFileSync(opsFile, encodeOps(closedOps(trace)));
    return { name, kind, peakLiveBytes, file: opsFile };
  } finally {
    trace.close();
  }
}

/** A request log gives a serving trace for each card and layout. All files are left in `folder`. */
async function loadWorkloads(paths, folder) {
  fs.mkdirSync(folder, { recursive: true });
  const workloads = [];
  const unique = (stem) => {
    let name = stem;
    for (let n = 2; workloads.some((other) => other.name === name); n++) name = `${stem}-${n}`;
    return name;
  };
  for (const file of paths.flatMap(expand)) {
    const stem = path.parse(file.replace(/\.gz$/i, '')).name;
    if (!isRequestLog(decode(head(file)))) {
      workloads.push(await convert(file, unique(stem), 'recorded', folder));
      continue;
    }
    const log = parseRequestLog(decode(fs.readFileSync(file)), file);
    for (const card of cardsFor(log)) {
      for (const layout of CACHE_LAYOUTS) {
        const name = unique(`${stem}-${card.gibibytes}GiB-${layout}`);
        const generated = path.join(folder, `${name}.csv`);
        fs.writeFileSync(generated, servingTrace(log, card, layout));
        const workload = await convert(generated, name, 'serving', folder);
        workloads.push({ ...workload, card: card.gibibytes });
      }
    }
  }
  return workloads;
}

module.exports = { loadWorkloads };
