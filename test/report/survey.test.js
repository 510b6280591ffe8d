const { survey } = require('../../dist/tools/report/survey');
const { MiB, read } = require('../trace/support');

test('past a failure, a sleeping model stays off the device when it is pinned', async () => {
  const { trace } = await read(`op,id,bytes,stream,tag
load,1,0,,a\nfor,1,,,\nalloc,1,${40 * MiB},0,\nend,1,,,
sleep,,${40 * MiB},,a\npin,,,,a\nalloc,2,${100 * MiB},0,\n`);
  const { unreached } = survey(trace, { limit: '30MiB' });
  expect(unreached.at(-1).liveBytes).toBe(100 * MiB);
  expect(trace.peakLiveBytes).toBe(100 * MiB);
});
