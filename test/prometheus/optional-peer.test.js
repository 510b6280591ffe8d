// prom-client is an optional peer, so the package must load and compile without it.
const fs = require('node:fs');
const os = require('node:os');
const { join } = require('node:path');
const { ROOT, runNode } = require('../support/child');

const project = fs.mkdtempSync(join(os.tmpdir(), 'vrampool-peer-'));

function link(name) {
  fs.mkdirSync(join(project, name, '..'), { recursive: true });
  fs.symlinkSync(join(ROOT, name), join(project, name));
}

beforeAll(() => {
  fs.cpSync(join(ROOT, 'dist'), join(project, 'dist'), { recursive: true });
  for (const name of ['build', 'node_modules/node-gyp-build', 'node_modules/@types/node'])
    link(name);
});
afterAll(() => fs.rmSync(project, { recursive: true }));

test('without it, registering says what to install', async () => {
  const script = `
    const registry = { registerMetric() {}, getSingleMetric() {} };
    const pool = require('./dist').createPool({ backend: 'simulated' });
    try {
      require('./dist/prometheus').registerMetrics(registry, pool);
    } catch ({ code, message }) {
      console.log(code, message);
    }`;
  const { stdout } = await runNode(['-e', script], { cwd: project });
  expect(stdout).toMatch(/^ERR_VRAMPOOL_CONFIG .*npm install prom-client/);
});

test("the types compile without it, and take prom-client's registries", async () => {
  const folder = join(project, 'with-peer');
  fs.mkdirSync(join(folder, 'node_modules'), { recursive: true });
  fs.symlinkSync(join(ROOT, 'node_modules/prom-client'), join(folder, 'node_modules/prom-client'));
  fs.writeFileSync(
    join(folder, 'use.ts'),
    `import { register, Registry, type OpenMetricsContentType } from 'prom-client';
     import { getPool } from '../dist';
     import { registerMetrics } from '../dist/prometheus';
     registerMetrics(register, getPool());
     registerMetrics(new Registry<OpenMetricsContentType>(), getPool(), { name: 'a' })();`,
  );
  const flags = '--noEmit --strict --module node16 --types node --skipDefaultLibCheck'.split(' ');
  const tsc = require.resolve('typescript/bin/tsc');
  const result = await runNode([tsc, ...flags, 'with-peer/use.ts'], { cwd: project });
  expect(result).toMatchObject({ stdout: '', status: 0 });
});
