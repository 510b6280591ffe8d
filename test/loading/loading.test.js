const { readdirSync } = require('node:fs');
const { BucketPool, TieredStore } = require('../..');
const { ROOT, runNode } = require('../support/child');
const { closePools, openPool } = require('../support/pools');

afterEach(closePools);

const NAMES = '{ BucketPool, createPool, planMemory, TieredStore }';
const IMPORTS = {
  commonjs: `const ${NAMES} = require('vrampool');`,
  module: `import ${NAMES} from 'vrampool';
    const require = (await import('node:module')).createRequire(import.meta.url);`,
};
const FOLDERS = readdirSync(`${ROOT}/dist`);
const ALWAYS = ['api', 'base', 'inspect', 'native', 'pool'];

/** The folders of dist/, and the packages, that a program has loaded by its end. */
async function loadedBy(type, program) {
  const source = `${IMPORTS[type]}
    const pool = createPool({ backend: 'host', limit: '8MiB' });
    ${program};
    console.log(Object.keys(require.cache).join('\\n'));`;
  const { stdout, stderr } = await runNode([`--input-type=${type}`, '-e', source]);
  expect(stderr).toBe('');
  const names = [...stdout.matchAll(/^.*\/(?:dist|node_modules)\/([^/\n]+)\//gm)].map((m) => m[1]);
  return [...new Set(names)].filter((name) => name !== 'node-gyp-build').sort();
}

describe.each(Object.keys(IMPORTS))('a %s program', (type) => {
  test('that only allocates loads no buckets, tiers, planning or tools', async () => {
    expect(await loadedBy(type, 'pool.alloc(1).free(); pool.summary()')).toEqual(ALWAYS);
  });

  test.each([
    ['buckets', 'new BucketPool(pool, { bucketSize: 128 })'],
    ['tiers', 'pool.createTieredStore()'],
    ['plan', 'try { planMemory("no-such-model") } catch {}'],
  ])('loads %s when it first uses that', async (folder, program) => {
    const ours = (await loadedBy(type, program)).filter((name) => FOLDERS.includes(name));
    expect(ours).toEqual([...ALWAYS, folder].sort());
  });
});

test.each([
  ['BucketPool', BucketPool, { bucketSize: 128 }],
  ['TieredStore', TieredStore, {}],
])('%s acts as a class, though it is loaded late', (name, Class, options) => {
  const pool = openPool({ backend: 'host', limit: '8MiB' });
  class Own extends Class {}
  const [plain, own] = [pool[`create${name}`](options), new Own(pool, options)];
  expect(Class.name).toBe(name);
  expect(plain.constructor).toBe(Class);
  expect(Object.getPrototypeOf(plain)).toBe(Class.prototype);
  expect([own instanceof Own, own instanceof Class, plain instanceof Own]).toEqual([
    true,
    true,
    false,
  ]);
  expect(own.stats()).toEqual(plain.stats());
  expect(() => Class(pool, options)).toThrow(/without 'new'/);
});
