const fs = require('node:fs');
const path = require('node:path');
const { examplesOf } = require('../../scripts/check/examples');
const { ROOT, runNode } = require('../support/child');

const pages = fs
  .readdirSync(path.join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`)
  .concat('README.md');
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

test.each(pages)('the links of %s lead to files', (page) => {
  const text = fs.readFileSync(path.join(ROOT, page), 'utf8').replace(/```.*?```/gs, '');
  const targets = [...text.matchAll(/\]\((?!\w+:)([^)#]+)/g)].map((match) => match[1]);
  const exists = (target) => fs.existsSync(path.join(ROOT, path.dirname(page), target));
  expect(targets.filter((target) => !exists(target))).toEqual([]);
});
