// A server keeps many buffers, and allocates and frees the same one again and again beside them.
// With a Map by address or slot, each such row takes time in proportion to the buffers that stay.
const { readTraces } = require('../../dist/tools/trace/merge');
const { inTurn } = require('../../dist/tools/tune/in-turn');
const { times } = require('../support/pools');
const { scratchFile } = require('./support');

const [KEPT, REQUESTS] = [30_000, 30_000];
const own = (opening) => ({
  opening: `op,id,bytes,stream,tag\n${opening}`,
  alloc: (id) => `alloc,${id},256\n`,
  free: (id) => `free,${id}\n`,
});
const RMM = {
  opening: 'Action,Pointer,Size\n',
  alloc: (id) => `allocate,${id},256\n`,
  free: (id) => `free,${id},256\n`,
};
const read = (...files) => readTraces(files, {});

async function cpuTime(work, content) {
  const file = scratchFile(content);
  const start = process.cpuUsage();
  await work(file);
  const { user, system } = process.cpuUsage(start);
  return user + system;
}

test.each([
  ["reading RMM's log", RMM, read],
  ["merging a group's traces", own('# time: 1\n'), (file) => read(file, file)],
  [
    'putting leases in turn',
    own('lease,1,0,,model\nfor,1\n'),
    async (file) => inTurn(await read(file)),
  ],
])('%s is not slowed by the buffers that stay', async (_, { opening, alloc, free }, work) => {
  const kept = times(KEPT, (id) => alloc(id + 1)).join('');
  const requests = (alloc(0) + free(0)).repeat(REQUESTS);
  const alone = await cpuTime(work, opening + requests + kept);
  expect(await cpuTime(work, opening + kept + requests)).toBeLessThan(5 * alone);
});
