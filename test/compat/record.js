// Adds to released/ from a checkout in which `npm run build` has run. What is there stays, so the
// facts and files of earlier releases go on being tested.
// Usage: node test/compat/record.js CHECKOUT
const fs = require('node:fs');
const path = require('node:path');
const { Failure, main, readIfThere } = require('../../scripts/build/tools');
const { essentialFacts, isDocumented } = require('./facts');
const { PROGRAMS, RELEASED, WORKLOADS, createProject } = require('./project');

const NOT_FOR_USERS = /^(architecture|development|performance|gpu-)/;

async function inProject(checkout, task) {
  const project = createProject(checkout);
  await task(project).finally(project.remove);
}

/** The words and flags that the checkout's user manual shows as code. */
function documentedNames(checkout) {
  const docs = path.join(checkout, 'docs');
  const pages = fs.readdirSync(docs).filter((n) => n.endsWith('.md') && !NOT_FOR_USERS.test(n));
  const text = pages.map((page) => fs.readFileSync(path.join(docs, page), 'utf8')).join('\n');
  const code = text.match(/```[^]*?```|`[^`]+`/g).join(' ');
  return new Set(code.match(/--[\w-]+|\w+/g));
}

function saveHeaders(checkout) {
  const headers = path.join(checkout, 'native/include');
  const header = fs.readFileSync(path.join(headers, 'vrampool.h'), 'utf8');
  const [, version] = /#define VRAMPOOL_API_VERSION (\d+)/.exec(header);
  fs.cpSync(headers, path.join(RELEASED, `abi-${version}`), { recursive: true, force: false });
}

main(async () => {
  if (process.argv.length !== 3) throw new Failure('Usage: node test/compat/record.js CHECKOUT');
  const checkout = path.resolve(process.argv[2]);
  saveHeaders(checkout);
  await inProject(checkout, async (project) => {
    for (const [program, names] of Object.entries(WORKLOADS)) {
      await project.node(`programs/${program}.js`);
      for (const name of names) {
        const file = path.join(RELEASED, name);
        if (!fs.existsSync(file)) fs.writeFileSync(file, project.read(name));
      }
    }
  });
  // In a new project, which has the new traces.
  await inProject(checkout, async (project) => {
    const names = documentedNames(checkout);
    for (const name of PROGRAMS) {
      const file = path.join(RELEASED, `${name}.txt`);
      const facts = new Set((readIfThere(file) ?? '').split('\n').filter(Boolean));
      for (const fact of essentialFacts(await project.node(`programs/${name}.js`))) {
        if (isDocumented(fact, names)) facts.add(fact);
        else if (!facts.has(fact)) console.log(`Not in the manual: ${fact}`);
      }
      fs.writeFileSync(file, `${[...facts].sort().join('\n')}\n`);
    }
  });
});
