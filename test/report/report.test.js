const fs = require('node:fs');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { inChild } = require('../support/child');
const { record, serving } = require('../trace/servers');
const support = require('../trace/support');

const { AWKWARD_TAG, HEADER, MiB, scratchFile, scratchPath, servingTrace } = support;
const { vrampool, vrampoolJson } = support;

async function report(file, ...flags) {
  const result = await vrampoolJson(['report', file, '-o', scratchPath('html'), ...flags]);
  expect(result.status).toBe(0);
  return result;
}

// Two holes of 16 MiB, which only a stitch can join.
const STITCHED = scratchFile(`op,id,bytes,stream,tag
${[1, 2, 3, 4].map((id) => `alloc,${id},${16 * MiB},0,weights`).join('\n')}
free,1,,,
free,3,,,
alloc,5,${32 * MiB},0,kv
alloc,6,${8 * MiB},0,logits
`);

test("has the replay's figures, and the holders at the peak", async () => {
  const file = scratchFile(servingTrace());
  const { peakRequestedBytes, peakReservedBytes, driverCalls } = await vrampoolJson([
    'replay',
    file,
  ]);
  const result = await report(file);
  expect(result).toMatchObject({
    moment: 'peak',
    peakRequestedBytes,
    peakReservedBytes,
    driverCalls,
  });
  expect(result.tags.reduce((sum, { bytes }) => sum + bytes, 0)).toBe(peakRequestedBytes);
  expect(result.tags).toContainEqual({ tag: 'weights', bytes: 1200 * MiB, buffers: 24 });
});

test('shows the failure, with a stitched buffer counted once', async () => {
  const result = await report(STITCHED, '--limit', '64MiB');
  expect(result).toMatchObject({ completed: false, moment: 'failure', failure: { line: 9 } });
  expect(result.sizes).toContainEqual({ size: 32 * MiB, bytes: 32 * MiB, buffers: 1 });
});

test('shows a recorded refusal rather than the peak', async () => {
  const file = scratchFile(`${HEADER}alloc,1,1000,0\nrefused,,${2 ** 40},0\nalloc,2,5000,0\n`);
  const result = await report(file);
  expect(result).toMatchObject({ completed: true, moment: 'refusal', tags: [{ bytes: 1000 }] });
});

test('finds the peak of models that take turns under its own limit', async () => {
  const load = (id, size) =>
    `load,${id},0,,m${id}\nfor,${id},,,\nalloc,${id},${size * MiB},0,\nend,${id},,,\n`;
  const filler = 'alloc,9,0,0,\nfree,9,,,\n'.repeat(1000);
  const file = scratchFile(
    `op,id,bytes,stream,tag\n${[60, 20, 30].map((size, id) => load(id, size)).join(filler)}`,
  );
  const { tags, peakRequestedBytes } = await report(
    file,
    '--limit',
    '100MiB',
    '--page-size',
    '2MiB',
  );
  expect(peakRequestedBytes).toBe(100 * MiB);
  expect(tags.map(({ tag, bytes }) => [tag, bytes / MiB])).toEqual([
    ['m0', 50],
    ['m2', 30],
    ['m1', 20],
  ]);
});

test('stays small with many buffers, and well-formed with none', async () => {
  const rows = Array.from({ length: 100_000 }, (_, id) => `alloc,${id},${256 + (id % 9000)},0\n`);
  const many = await report(scratchFile(HEADER + rows.join('')));
  expect(fs.statSync(many.output).size).toBeLessThan(2 * MiB);
  const empty = await report(scratchFile(HEADER));
  expect(fs.readFileSync(empty.output, 'utf8')).not.toMatch(/NaN|Infinity|undefined/);
});

test('never writes over the trace, and names a path that it cannot write', async () => {
  const file = scratchFile(HEADER);
  expect((await vrampool(['report', file, '-o', file])).status).toBe(2);
  expect(fs.readFileSync(file, 'utf8')).toBe(HEADER);
  const { status, stderr } = await vrampool(['report', file, '-o', `${scratchPath()}/a.html`]);
  expect([status, stderr]).toEqual([2, expect.stringMatching(/Cannot open .*a\.html/)]);
});

const executablePath = (process.env.PATH ?? '')
  .split(path.delimiter)
  .flatMap((folder) =>
    ['chromium', 'chromium-browser', 'google-chrome'].map((name) => path.join(folder, name)),
  )
  .find((file) => fs.existsSync(file));
if (!executablePath) console.warn('Skipping the report in a browser: no chromium is on PATH.');

(executablePath ? describe : describe.skip)('in Chromium', () => {
  let browser;
  beforeAll(async () => {
    browser = await require('playwright-core').chromium.launch({
      executablePath,
      chromiumSandbox: process.getuid() !== 0,
      args: ['--disable-gpu', '--disable-quic', '--disable-background-networking'],
    });
  });
  afterAll(() => browser?.close());

  /** Fails if the page complains or asks for anything. */
  async function open({ output }, width = 1120) {
    const page = await browser.newPage({ viewport: { width, height: 900 }, offline: true });
    const events = [];
    page.on('request', (request) => events.push(request.url()));
    page.on('console', (message) => events.push(message.text()));
    await page.goto(pathToFileURL(output).href);
    expect(events).toEqual([pathToFileURL(output).href]);
    return page;
  }

  test('draws the course, the failure and the map to scale', async () => {
    const page = await open(await report(STITCHED, '--limit', '64MiB'));
    expect(await page.textContent('#failure')).toContain('8 MiB');
    const [live, reserved] = await Promise.all(
      ['.live', '.reserved'].map((name) => page.locator(`#timeline ${name}`).boundingBox()),
    );
    expect(live.height).toBeGreaterThan(100);
    expect(live.height).toBeCloseTo(reserved.height);
    const unreached = await page.locator('#timeline .unreached').boundingBox();
    expect(unreached.height / live.height).toBeCloseTo(72 / 64);

    const stitched = '16 MiB of a stitched buffer of 32 MiB: kv';
    const titles = [stitched, '16 MiB: weights', stitched, '16 MiB: weights'];
    expect(await page.locator('#map title').allTextContents()).toEqual(titles);
    const [map, block] = await Promise.all(
      ['#map', '#map g'].map((selector) => page.locator(selector).first().boundingBox()),
    );
    expect(block.height / map.height).toBeCloseTo(0.25, 1);
  });

  test('gives each model a lane that lines up with the memory, and keeps its name as text', async () => {
    const names = { a: `</title><img src=x>&amp;${'w'.repeat(200)}`, b: AWKWARD_TAG };
    const { file } = await record(
      serving,
      { sizes: { a: 40, b: 8 }, order: 'abAbb', names },
      '1GiB',
    );
    const page = await open(await report(file));
    const titles = await page.locator('.lane > title').allTextContents();
    expect(titles.map((title) => title.split(': awake')[0])).toEqual([names.a, names.b]);
    expect(await page.locator('script, img').count()).toBe(0);

    const box = (selector) => page.locator(selector).first().boundingBox();
    const [live, awake, asleep] = await Promise.all(
      ['#timeline .live', '.lane .awake', '.lane .asleep'].map(box),
    );
    expect(awake.x).toBeCloseTo(live.x, 0);
    expect(awake.x + awake.width).toBeCloseTo(asleep.x, 0);
    const lines = fs.readFileSync(file, 'utf8').match(/^(?!op|second)[a-z]+,/gm);
    const xOf = (op) => live.x + (live.width * lines.indexOf(op)) / lines.length;
    expect(asleep.x).toBeCloseTo(xOf('sleep,'), 0);
    expect(asleep.x + asleep.width).toBeCloseTo(xOf('unload,'), 0);
    expect((await box('.lane:nth-of-type(2) .unloaded')).x).toBeCloseTo(live.x, 0);
  });

  test('keeps a recorded tag as text, on a phone too', async () => {
    const file = scratchPath();
    const tags = [AWKWARD_TAG, `</title><img src=x>&amp;${'w'.repeat(200)}`];
    await inChild(
      ({ createPool }, trace, names) => {
        const pool = createPool({ backend: 'simulated', trace });
        [...names, names[0]].forEach((tag) => pool.alloc('8MiB', { tag }));
        pool.close();
      },
      { args: [file, tags] },
    );
    const page = await open(await report(file, '--limit', '16MiB'), 390);
    expect((await page.locator('#tags td:first-child').allTextContents()).sort()).toEqual(tags);
    expect(await page.locator('#map title').first().textContent()).toBe(`8 MiB: ${AWKWARD_TAG}`);
    expect(await page.locator('script, img').count()).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390);
  });
});
