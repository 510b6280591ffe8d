// The native program's `speed` measurement, through the public API: node replay-from-js.js FILE.ops
const fs = require('node:fs');
const { createPool, isOutOfMemory } = require('../..');
const { decodeOps } = require('./ops-file');
const { median } = require('./report/statistics');

/** Long enough for V8 to optimise the loop. */
const WARM_UP = { passes: 2, ms: 150 };
const TIMED = { passes: 1, ms: 25 };

const { bytes, slot, stream, isAlloc } = decodeOps(fs.readFileSync(process.argv[2]));
const pool = createPool({ backend: 'cuda' });
const lastStream = stream.reduce((a, b) => Math.max(a, b));
const options = [undefined];
while (options.length <= lastStream) options.push({ stream: pool.createStream() });
const buffers = new Array(slot.reduce((a, b) => Math.max(a, b)) + 1).fill(null);

function pass() {
  for (let i = 0; i < bytes.length; i++) {
    if (isAlloc[i]) buffers[slot[i]] = pool.alloc(bytes[i], options[stream[i]]);
    else pool.free(buffers[slot[i]]);
  }
}

function timePasses({ passes, ms }) {
  const times = [];
  for (const end = performance.now() + ms; times.length < passes || performance.now() < end;) {
    const start = performance.now();
    pass();
    times.push(((performance.now() - start) * 1e6) / bytes.length);
  }
  return times;
}

try {
  timePasses(WARM_UP);
  console.log(JSON.stringify({ completed: true, nsPerOp: median(timePasses(TIMED)) }));
} catch (error) {
  if (!isOutOfMemory(error)) throw error;
  console.log(JSON.stringify({ completed: false }));
} finally {
  pool.close();
}
