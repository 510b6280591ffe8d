// Runs published programs as they are, alone and under `vrampool run`, and real PM2 clusters.
// Usage: published.js [langchain] [kokoro] [qmd] [pm2] [pm2-runtime]. qmd needs Node 22.
const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: pause } = require('node:timers/promises');
const { encoderModel } = require('../../test/onnx/model');
const { writeLlama } = require('../../test/runtimes/gguf');
const { cleanEnv } = require('../../test/support/child');
const { installPackages } = require('../build/steps');
const { main, readIfThere, root, run } = require('../build/tools');

const MiB = 2 ** 20;
const TIME_LIMIT_S = 120;
const PROGRAMS = path.join(root, 'test/published');
const VRAMPOOL = path.join(root, 'dist/tools/cli/main.js');
const inPrograms = (name) => path.join(PROGRAMS, name);

/** A folder outside the checkout, with helpers that act in it. */
function createProject(cwd) {
  const env = cleanEnv({
    PATH: `${inPrograms('node_modules/.bin')}:${process.env.PATH}`,
    HOME: cwd,
    PWD: cwd,
    XDG_CACHE_HOME: cwd,
    XDG_CONFIG_HOME: cwd,
    PM2_HOME: path.join(cwd, 'pm2'),
    // qmd turns its models off where this is set.
    CI: undefined,
    NODE_LLAMA_CPP_GPU: 'false',
    NODE_LLAMA_CPP_SKIP_DOWNLOAD: 'true',
    ORT_DISABLE_TELEMETRY: '1',
    PM2_DISABLE_VERSION_CHECK: 'true',
    VRAMPOOL_BACKEND: 'host',
  });
  // Without this file, PM2 reports a new installation to its makers.
  fs.mkdirSync(env.PM2_HOME);
  fs.writeFileSync(path.join(env.PM2_HOME, 'touch'), '');
  const options = { cwd, stdio: 'pipe', encoding: 'utf8' };
  return {
    cwd,
    env,
    at: (name) => path.join(cwd, name),
    // timeout(1) also ends the command's children.
    run: (command, more) =>
      run('timeout', ['-sKILL', `${TIME_LIMIT_S}`, ...command], {
        ...options,
        env: { ...env, ...more },
      }),
  };
}

/** The command must print the same under the limit, with two models that take turns. */
function compare(project, command, limitMiB, variables = {}) {
  const stock = project.run(command, variables).stdout;
  const log = project.at('events');
  const { stdout, stderr } = project.run(
    [VRAMPOOL, 'run', `--limit=${limitMiB}MiB`, '--', ...command],
    { ...variables, NODE_OPTIONS: `--require "${inPrograms('observer.js')}"`, OBSERVER_LOG: log },
  );
  assert.doesNotMatch(stderr, /outside the pool|No runtime was served/);
  assert.equal(stdout, stock);
  const events = readIfThere(log).trim().split('\n').map(JSON.parse);
  const count = (kind) => events.filter(({ event }) => event === kind).length;
  const peakMiB = Math.max(...events.map((event) => event.peakReservedBytes)) / MiB;
  const seen = `${count('load')} loads, ${count('sleep')} sleeps and ${count('wake')} wakes in ${peakMiB} of ${limitMiB} MiB`;
  assert.ok(count('load') >= 2 && count('wake') > 0 && peakMiB <= limitMiB, seen);
  console.log(`The output is the same, after ${seen}.`);
  return stock;
}

const PM2_LIMIT_MIB = 36;
const pm2Arguments = ['start', inPrograms('pm2-app.js'), '-i', '2'];

/** Two workers, each with a model that fills most of the limit, must be in the group. */
async function checkWorkers(project, group) {
  const deadline = performance.now() + TIME_LIMIT_S * 1000;
  while (![0, 1].every((worker) => fs.existsSync(project.at(`ready-${worker}`)))) {
    assert.ok(performance.now() < deadline, 'The workers did not become ready.');
    await pause(50);
  }
  const [status] = JSON.parse(project.run([VRAMPOOL, 'status', group, '--json']).stdout).groups;
  const states = status.members.flatMap(({ models }) => models.map(({ state }) => state));
  assert.deepEqual([states.length, states.includes('asleep')], [2, true]);
  assert.equal(status.limitBytes, PM2_LIMIT_MIB * MiB);
  assert.ok(status.reservedBytes <= status.limitBytes);
  console.log('Two workers share the limit.');
}

const writeEncoder = (project) =>
  fs.writeFileSync(project.at('plain.onnx'), encoderModel({ width: 512, layers: 2 }));
const writeLlamas = (project) =>
  [1, 2].map((seed) => writeLlama(project.at(`${seed}.gguf`), { seed }));

const checks = {
  langchain(project) {
    const output = compare(
      project,
      ['node', inPrograms('langchain.mjs'), ...writeLlamas(project)],
      44,
    );
    assert.equal(new Set(output.trim().split('\n')).size, 4);
  },

  kokoro(project) {
    const output = compare(project, ['node', inPrograms('kokoro.mjs')], 160);
    assert.match(output, /^(\w+ \d{5} \w{64}\n){3}$/);
  },

  // Its launcher does the work in a child. A search embeds with one model and ranks with another.
  // The searches are typed, since expanding a plain one spins four threads, however few the cores.
  qmd(project) {
    const shape = { layers: 1, width: 512, feedForward: 4096 };
    const variables = {
      QMD_EMBED_MODEL: writeLlama(project.at('embedder.gguf'), shape),
      QMD_RERANK_MODEL: writeLlama(project.at('ranker.gguf'), { ...shape, ranker: true }),
      QMD_EMBED_CONTEXT_SIZE: '256',
      QMD_RERANK_CONTEXT_SIZE: '768',
      QMD_EMBED_PARALLELISM: '1',
      QMD_FORCE_CPU: '1',
    };
    fs.mkdirSync(project.at('notes'));
    for (const topic of ['lighthouses', 'orchards', 'submarines'])
      fs.writeFileSync(project.at(`notes/${topic}.md`), `# ${topic}\n\nAll about ${topic}.\n`);
    project.run(['qmd', 'collection', 'add', 'notes'], variables);
    project.run(['qmd', 'embed'], variables);
    // qmd keeps the ranker's scores, which would spare the second run a model.
    const search = 'qmd cleanup >&2 && qmd query "vec: lighthouses" --explain --format json';
    const command = ['sh', '-c', `${search} && node "$0"`, inPrograms('qmd-client.js')];
    const output = compare(project, command, 80, variables);
    assert.equal(output.match(/"docid"/g).length, 9);
    assert.equal(new Set(output.match(/"rerankScore": [\d.]+/g)).size, 3);
  },

  // The manual's way for a daemon that is already running.
  async pm2(project) {
    writeEncoder(project);
    fs.mkdirSync(project.at('node_modules'));
    fs.symlinkSync(root, project.at('node_modules/vrampool'));
    const manual = fs.readFileSync(path.join(root, 'docs/deployment.md'), 'utf8');
    const [config] = /^\/\/ ecosystem\.config\.cjs\n.*?(?=```)/ms.exec(manual);
    const ours = config
      .replace("'server.js'", JSON.stringify(inPrograms('pm2-app.js')))
      .replace('instances: 4', 'instances: 2')
      .replace("'80%'", `'${PM2_LIMIT_MIB}MiB'`)
      .replace(/(?<=VRAMPOOL_GROUP: )'api'/, JSON.stringify(project.at('group')));
    fs.writeFileSync(project.at('ecosystem.config.cjs'), ours);
    try {
      project.run(['pm2', 'ping']);
      project.run(['pm2', 'start', 'ecosystem.config.cjs']);
      await checkWorkers(project, project.at('group'));
      project.run(['pm2', 'delete', 'all']);
      const { stderr } = project.run([VRAMPOOL, 'run', '--', 'pm2', ...pm2Arguments]);
      assert.match(stderr, /No runtime was served.*PM2/);
    } finally {
      project.run(['pm2', 'kill']);
    }
  },

  async 'pm2-runtime'(project) {
    writeEncoder(project);
    const flags = [`--limit=${PM2_LIMIT_MIB}MiB`, `--group=${project.at('group')}`];
    const { cwd, env } = project;
    const words = ['run', ...flags, '--', 'pm2-runtime', ...pm2Arguments];
    const launcher = spawn(VRAMPOOL, words, { cwd, env, stdio: ['ignore', 'ignore', 'inherit'] });
    const ended = once(launcher, 'exit');
    try {
      await checkWorkers(project, project.at('group'));
    } finally {
      launcher.kill();
      await ended;
    }
    assert.equal(launcher.exitCode, 0);
  },
};

main(async () => {
  installPackages(PROGRAMS, 'the published programs');
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(checks)) {
    assert.ok(Object.hasOwn(checks, name), `The checks are ${Object.keys(checks).join(', ')}`);
    const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-published-'));
    console.log(`${name}:`);
    await main(() => checks[name](createProject(scratch)));
    fs.rmSync(scratch, { recursive: true });
  }
});
