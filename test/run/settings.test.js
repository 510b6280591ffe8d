// What `vrampool run` gives to the processes of its command, and what it says of them.
const fs = require('node:fs');
const path = require('node:path');
const { survey } = require('../../dist/native/machine');
const { ROOT, callSource } = require('../support/child');
const { MAIN, filesOf, nodeCalling, run, scratchFolder, start, startRun } = require('./support');

const MiB = 2 ** 20;
const printConfig = nodeCalling(({ getPool }) => console.log(JSON.stringify(getPool().config)));

test('the processes of a command share one limit, in a group that leaves no file', async () => {
  const second = callSource(({ getPool }) => {
    const { name, members } = getPool().stats().group;
    const fits = ['8MiB', '24MiB'].map((size) => getPool().tryAlloc(size) != null);
    console.log(JSON.stringify({ name, members: members.length, fits }));
  });
  const first = nodeCalling(({ alloc }, source) => {
    alloc('40MiB');
    const words = ['-c', 'cd / && "$0" -e "$1"', process.execPath, source];
    require('node:child_process').spawnSync('sh', words, { stdio: 'inherit' });
  }, second);
  const { stdout, ...ending } = await run(['--limit', '64MiB'], first);
  expect(ending).toEqual({ status: 0, signal: null, stderr: '' });
  const { name, ...seen } = JSON.parse(stdout);
  expect(seen).toEqual({ members: 2, fits: [true, false] });
  expect(filesOf(name)).toEqual([]);
});

test('a group that is named is used, and keeps its file', async () => {
  const group = path.join(scratchFolder(), 'group');
  const results = await Promise.all([
    run(['--group', group], printConfig),
    run([], printConfig, { env: { VRAMPOOL_GROUP: group } }),
    run(['--group', 'off'], printConfig),
  ]);
  expect(results.map(({ stdout }) => JSON.parse(stdout).group)).toEqual([group, group, null]);
  expect(results.map(({ stderr }) => stderr)).toEqual(['', '', '']);
  expect(fs.existsSync(group)).toBe(true);
});

test('every setting has a flag', async () => {
  const { values } = survey().readSettings({ options: [], environment: [], flags: true });
  const { stdout } = await start([process.execPath, MAIN, 'help', 'run']).ended;
  const flags = [...stdout.matchAll(/^ {2}--([\w-]+)/gm)].map(([, name]) => name);
  const names = flags.map((flag) => flag.replace(/-(.)/g, (_, letter) => letter.toUpperCase()));
  expect(names.sort()).toEqual([...Object.keys(values), 'json', 'metrics'].sort());
});

test.each([`it's "here"`, '"run" # 2'])(
  'flags override variables, and the path %s holds in any folder',
  async (folder) => {
    const cwd = scratchFolder();
    fs.mkdirSync(path.join(cwd, folder));
    const flags = ['--limit=32MiB', '--queue-limit', '7', '--debug', '--sleep-dir', folder];
    const env = { VRAMPOOL_LIMIT: '16MiB', VRAMPOOL_MODEL_IDLE_MS: '5s' };
    const elsewhere = ['sh', '-c', 'cd / && exec "$@"', 'sh', ...printConfig];
    const { stdout, stderr } = await run(flags, elsewhere, { cwd, env });
    expect(stderr).toBe('');
    expect(JSON.parse(stdout)).toMatchObject({
      limit: 32 * MiB,
      queueLimit: 7,
      debug: true,
      modelIdleMs: 5000,
      sleepDir: path.join(cwd, folder),
    });
  },
);

test("arguments, the user's NODE_OPTIONS and an odd place of installation are kept", async () => {
  const copy = scratchFolder(`vrampool's "odd" copy `);
  for (const name of ['dist', 'package.json'])
    fs.cpSync(path.join(ROOT, name), path.join(copy, name), { recursive: true });
  for (const name of ['build', 'node_modules'])
    fs.symlinkSync(path.join(ROOT, name), path.join(copy, name));
  const words = ['two words', `"it's"`, '$HOME', '', '--limit', '--json', '--', '*'];
  const source = `console.log(JSON.stringify([process.argv.slice(1), process.title,
    Symbol.for('vrampool.register') in globalThis]))`;
  const { stdout } = await run([], [process.execPath, '-e', source, ...words], {
    main: path.join(copy, path.relative(ROOT, MAIN)),
    env: { NODE_OPTIONS: '--title="my own"' },
  });
  expect(JSON.parse(stdout)).toEqual([words, 'my own', true]);
});

test.each([
  [['--limit', '256', '--', 'echo'], 2, /--limit[^]*256MiB/],
  [['--limt', '1GiB', '--', 'echo'], 2, /Did you mean --limit\?/],
  [['--limit', '--', 'echo'], 2, /--limit.*needs a value/],
  [['--limit', '1GiB'], 2, /Missing required argument 'COMMAND'/],
  [['--metrics', 'web', '--', 'echo'], 2, /--metrics.*must be a port/],
  [['--', 'no such program'], 127, /Cannot run "no such program": command not found/],
  [['--', __filename], 126, /Cannot run .*: permission denied/],
])('%j starts nothing', async (words, code, message) => {
  const { status, stdout, stderr } = await start([process.execPath, MAIN, 'run', ...words]).ended;
  expect([status, stdout]).toEqual([code, '']);
  expect(stderr.split('\n')).toEqual([expect.stringMatching(message), '']);
});

test('it says when nothing was served, but not when an inner run served', async () => {
  const [idle, nested] = await Promise.all([
    run([], ['true']),
    run(['--group', 'off'], [process.execPath, MAIN, 'run', '--', ...printConfig]),
  ]);
  expect(idle).toMatchObject({ status: 0, stderr: expect.stringMatching(/No runtime was served/) });
  expect(nested).toMatchObject({ status: 0, stderr: '' });
});

test('it names a member that outlives the command', async () => {
  const daemon = callSource(({ alloc }) => {
    alloc(1);
    process.send(process.pid);
    process.on('SIGTERM', () => process.exit());
    setInterval(() => {}, 1000);
  });
  const command = nodeCalling((_, source) => {
    const stdio = ['ignore', 'ignore', 'ignore', 'ipc'];
    const child = require('node:child_process').spawn(process.execPath, ['-e', source], { stdio });
    child.on('message', (pid) => process.stdout.write(`${pid}\n`, () => process.exit()));
  }, daemon);
  const started = startRun([], command);
  const pid = Number(await started.nextLine());
  const { stderr } = await started.ended;
  process.kill(pid, 'SIGKILL');
  expect(stderr).toContain(`left processes running (${pid})`);
});

describe('the bare flag', () => {
  const FLAG = ['--require', path.join(ROOT, 'dist/adapters/register')];
  const LIMIT = { VRAMPOOL_LIMIT: '64MiB' };
  const SPAWN = `child_process.spawn('true').on('exit', () => process.exit())`;

  test.each([
    ['a child', true, LIMIT, SPAWN],
    ['a synchronous child', true, LIMIT, `child_process.execSync('true')`],
    ['no child', false, LIMIT, '0'],
    ['a child but no limit', false, {}, SPAWN],
    ['a child beside its own work', false, LIMIT, `require('${ROOT}').alloc(1); ${SPAWN}`],
    ['a child that inherits it', false, LIMIT, `child_process.fork('/dev/null')`],
    ['NODE_OPTIONS', false, { ...LIMIT, NODE_OPTIONS: FLAG.join(' ') }, SPAWN],
  ])('with %s warns: %s', async (_, warns, env, source) => {
    const { status, stderr } = await start([process.execPath, ...FLAG, '-e', source], { env })
      .ended;
    expect(status).toBe(0);
    expect(stderr).toMatch(warns ? /VrampoolWarning: No runtime was served.*vrampool run/ : /^$/);
  });
});
