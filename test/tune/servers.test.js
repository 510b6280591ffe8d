const { admitting, record, serve, serving } = require('../trace/servers');
const { MiB, scratchFile, vrampool, vrampoolJson } = require('../trace/support');

const tune = (file, limit, ...flags) =>
  vrampoolJson(['tune', file, '--layout', 'pages', '--limit', limit, ...flags]);

test('a server that admits its requests runs under the printed settings', async () => {
  const { file } = await record(admitting, {}, '1GiB');
  const { variables, after } = await tune(file, '1GiB');
  expect(after.minCapacityBytes).toBe((20 + 8 * 16) * MiB);
  expect(await serve(admitting, {}, variables)).toBe(after.config.limit);
});

describe('a server with four models', () => {
  const plan = { sizes: { a: 40, b: 60, c: 24, d: 80 }, order: 'abcdabacabdcbaacbdab' };
  const files = {};
  beforeAll(async () => {
    for (const limit of ['120MiB', '1GiB'])
      files[limit] = (await record(serving, plan, limit)).file;
  });

  test.each([
    ['120MiB', '1GiB', false],
    ['1GiB', '150MiB', true],
    ['120MiB', '206MiB', true],
  ])(
    'recorded under %s and tuned for %s swaps as promised',
    async (recorded, limit, takesTurns) => {
      const tuned = await tune(files[recorded], limit);
      expect(tuned).toMatchObject({ status: 0, takesTurns, swaps: { leases: 20, outgrown: 4 } });
      expect(tuned.swaps.after.swaps > 0).toBe(takesTurns);
      expect(tuned.swaps.after).toMatchObject(await serve(serving, plan, tuned.variables));
      const { completed, peakReservedBytes, driverCalls, swaps, movedBytes } = tuned.after;
      const args = ['replay', files[recorded], '--ignore-sleeps'];
      const promised = { completed, peakReservedBytes, driverCalls, swaps, movedBytes };
      expect(await vrampoolJson(args, tuned.variables)).toMatchObject(promised);
    },
  );

  test('has the swaps of the table, from the largest model up to all of them', async () => {
    const { limits } = (await tune(files['120MiB'], '1GiB')).swaps;
    expect(limits[0].limit).toBe((80 + 10) * MiB);
    expect(limits.at(-1)).toEqual({ limit: (204 + 10) * MiB, swaps: 0, movedBytes: 0 });
    for (const { limit, ...cost } of limits) {
      expect(await serve(serving, plan, { VRAMPOOL_LIMIT: String(limit) })).toEqual(cost);
    }
  });

  test.each([{ VRAMPOOL_MODEL_PRIORITIES: 'd*=1' }, { VRAMPOOL_PINNED_MODELS: 'c' }])(
    'replayed with %j swaps as it does with that',
    async (setting) => {
      const variables = { ...setting, VRAMPOOL_LIMIT: '160MiB' };
      const replayed = await vrampoolJson(['replay', files['1GiB'], '--ignore-sleeps'], variables);
      expect(replayed).toMatchObject(await serve(serving, plan, variables));
    },
  );

  test('gets a table, and a warning for --retry', async () => {
    const { stdout, stderr } = await vrampool([
      'tune',
      files['1GiB'],
      '--limit',
      '150MiB',
      '--retry',
    ]);
    expect(stdout).toMatch(/Limit +Swaps +Per lease +Moved\n +90MiB [^]*1\d\dMiB .*printed below/);
    expect(stderr).toMatch(/--retry has no effect/);
  });

  test('with clients that overlap has a table below what they took at once', async () => {
    const busy = { ...plan, clients: 8, pinned: 'c', use: { size: '10MiB' } };
    const { file } = await record(serving, busy, '1GiB');
    const tuned = await tune(file, '1GiB');
    expect(tuned.after.minCapacityBytes).toBeGreaterThan(214 * MiB);
    expect((await serve(serving, busy, tuned.variables)).swaps).toBe(0);
    const [{ limit }] = tuned.swaps.limits;
    expect(limit).toBe((24 + 80 + 10) * MiB);
    // Too long for one turn of each model to serve it all.
    const long = { ...busy, order: plan.order.repeat(3) };
    const { swaps } = await serve(serving, long, { VRAMPOOL_LIMIT: String(limit) });
    expect(swaps).toBeGreaterThan(0);
  });
});

test('counts a lease that the trace ends in, and what an earlier one left behind', async () => {
  const file = scratchFile(`op,id,bytes,stream,tag
load,1,0,,a\nfor,1,,,\nalloc,1,${40 * MiB},0,\nend,1,,,
lease,2,${8 * MiB},,a\nfor,2,,,\nalloc,2,${8 * MiB},0,\nend,2,,,
limit,,${30 * MiB},,
lease,3,0,,a\nfor,3,,,\nalloc,3,${20 * MiB},0,\nfree,3,,,\nlease,4,99`);
  const { swaps, warnings } = await tune(file, '1GiB');
  expect(swaps).toMatchObject({ leases: 2, limits: [{ limit: 68 * MiB, swaps: 0 }] });
  expect(warnings).toEqual([expect.stringMatching(/cut short/), expect.stringMatching(/setLimit/)]);
});
