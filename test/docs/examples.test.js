const fs = require('node:fs');
const path = require('node:path');
const { examplesOf } = require('../../scripts/check/examples');
const { ROOT, runNode } = require('../support/child');

const pages = fs
  .readdirSync(path.join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`)
  .concat('README.md', 'CHANGELOG.md');
const examples = pages.flatMap((page) =>
  examplesOf(path.join(ROOT, page)).map(({ line, code }) => [`${page}:${line}`, code]),
);

test('the README has an example', () => {
  expect(examples.map(([place]) => place)).toContainEqual(expect.stringMatching(/^README/));
});

test.each(examples)('the example at %s runs', async (_, code) => {
  // Inside the package, where 'vrampool' and the development dependencies resolve.
  fs.mkdirSync(path.join(ROOT, '.cache'), { recursive: true });
  const cwd = fs.mkdtempSync(path.join(ROOT, '.cache', 'example-'));
  try {
    fs.writeFileSync(path.join(cwd, 'example.mjs'), code);
    const { status, stderr } = await runNode(['example.mjs'], { cwd });
    expect({ status, stderr: status === 0 ? '' : stderr }).toEqual({ status: 0, stderr: '' });
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
});

const proseOf = (file) => fs.readFileSync(file, 'utf8').replace(/```.*?```/gs, '');

/** As GitHub makes them from the headings. */
const anchorsOf = (file) =>
  Array.from(proseOf(file).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(pages)('the links of %s lead to files and headings', (page) => {
  const own = path.join(ROOT, page);
  const leadsNowhere = (link) => {
    const [name, anchor] = link.split('#');
    const file = name ? path.join(path.dirname(own), name) : own;
    return !fs.existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
  };
  const links = Array.from(proseOf(own).matchAll(/\]\((?!\w+:)([^)]+)/g), (match) => match[1]);
  expect(links.filter(leadsNowhere)).toEqual([]);
});
