const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { version } = require('../../package.json');
const { VrampoolError } = require('../..');
const { table } = require('../../dist/base/table');
const { describeFailure } = require('../../dist/tools/cli/failure');
const { ProgressBar } = require('../../dist/tools/progress');
const { runNode } = require('../support/child');
const { HEADER, MAIN, scratchFile, vrampool, vrampoolJson } = require('../trace/support');

const COMMANDS = ['run', 'doctor', 'plan', 'replay', 'tune', 'report'];
const trace = scratchFile(`${HEADER}alloc,1,4096,0\n`);

test('the help lists every command, and --version gives the version', async () => {
  const { status, stdout } = await vrampool(['--help']);
  expect(status).toBe(0);
  for (const name of COMMANDS) expect(stdout).toContain(`\n  ${name} `);
  expect((await vrampool(['--version'])).stdout).toBe(`${version}\n`);
  expect(await vrampool([])).toMatchObject({ status: 2, stderr: expect.stringMatching(/Usage/) });
});

test('--json stands anywhere, and covers the help and the version', async () => {
  expect(JSON.parse((await vrampool(['--json', 'replay', trace])).stdout).completed).toBe(true);
  expect(await vrampoolJson(['-v'])).toEqual({ status: 0, version });
  const help = expect.stringMatching(/^Usage: vrampool tune/);
  expect(await vrampoolJson(['help', 'tune'])).toEqual({ status: 0, help });
});

test.each(COMMANDS)('%s has help, and answers a mistake in JSON', async (name) => {
  const help = await vrampool([name, '--help']);
  expect(help).toMatchObject({ status: 0, stderr: '' });
  expect(help.stdout).toMatch(new RegExp(`^Usage: vrampool ${name}[^]*--json[^]*Exit codes`));
  expect(await vrampoolJson([name, '--jsno'])).toEqual({
    status: 2,
    error: { code: 'ERR_VRAMPOOL_INVALID_ARGUMENT', message: expect.stringMatching(/mean --json/) },
  });
});

test.each([
  [['relpay'], /Unknown command 'relpay'\. Did you mean replay\?/],
  [['__proto__'], /Unknown command '__proto__'\. See/],
  [['replay', trace, '-v'], /Unknown option '-v'/],
  [['replay'], /Missing required argument 'TRACE'\. See "vrampool replay --help"/],
  [['doctor', 'more'], /Too many arguments for 'doctor'/],
  [['replay', trace, '--maxSplitSize=1GiB'], /Did you mean --max-split-size\?/],
  [['replay', trace, '--limit'], /'--limit <SIZE>' argument missing/],
  [['replay', trace, '--limit', '--debug'], /--limit.*needs a value/],
  [['report', trace, '--output='], /--output.*needs a value/],
  [['replay', trace, '--debug=no'], /Unknown option '--debug=no'\. Did you mean --debug\?/],
  [['replay', trace, '--repeat', '0'], /--repeat.*'0'.*must be a whole number from 1 /],
  [['replay', trace, '--limit', '-1'], /--limit.*-1/],
  [['replay', trace, '--limit', '256'], /--limit[^]*256MiB/],
  [['replay', 'missing.csv'], /Cannot open missing\.csv: no such file/],
  [['replay', path.dirname(trace)], /is a folder/],
])('%j is a mistake, told without a stack', async (args, pattern) => {
  const { status, stdout, stderr } = await vrampool(args);
  expect({ status, stdout }).toEqual({ status: 2, stdout: '' });
  expect(stderr).toMatch(pattern);
  expect(stderr).not.toMatch(/\n\s+at /);
});

test('a value may start with two dashes after an equals sign', async () => {
  const cwd = path.dirname(trace);
  const { status } = await runNode([MAIN, 'report', trace, '--output=--x.html'], { cwd });
  expect([status, fs.existsSync(path.join(cwd, '--x.html'))]).toEqual([0, true]);
});

test("the addon's warnings go to standard error and into the JSON", async () => {
  const { stdout, stderr } = await vrampool(['replay', trace, '--json'], { VRAMPOOL_LIMT: '1GiB' });
  expect(stderr).toMatch(/^vrampool: warning: VRAMPOOL_LIMT .*VRAMPOOL_LIMIT\?\n$/);
  expect(JSON.parse(stdout).warnings).toEqual([expect.stringMatching(/^VRAMPOOL_LIMT/)]);
});

test('a closed pipe leaves the exit code as it was', async () => {
  for (const [args, status] of [
    [['--help'], 0],
    [['nonsense', '--json'], 2],
  ]) {
    const child = spawn(process.execPath, [MAIN, ...args]);
    child.stdout.destroy();
    child.stderr.destroy();
    expect(await once(child, 'exit')).toEqual([status, null]);
  }
});

test('a failing system and a bug have codes of their own', () => {
  const diskFull = Object.assign(new Error(), { code: 'ENOSPC', errno: -28, syscall: 'write' });
  expect(describeFailure(diskFull)).toMatchObject({ exitCode: 3, code: 'ENOSPC' });
  expect(describeFailure(new TypeError('x'))).toMatchObject({ exitCode: 4, code: 'ERR_INTERNAL' });
  const internal = new VrampoolError('ERR_VRAMPOOL_INTERNAL', 'x');
  expect(describeFailure(internal)).toMatchObject({ exitCode: 4, code: 'ERR_INTERNAL' });
});

test('progress shows on a terminal only, once a run is long, and is wiped', () => {
  const draw = (isTTY, elapsed) => {
    let [output, now] = ['', 0];
    const bar = new ProgressBar(
      { isTTY, columns: 80, write: (text) => (output += text) },
      () => now,
    );
    now = elapsed;
    bar.update('Replaying', 0.5);
    bar.clear();
    return output;
  };
  const environment = jest.replaceProperty(process, 'env', { TERM: 'xterm' });
  expect(draw(true, 1000)).toBe('\r\x1b[K[############............]  50% Replaying\r\x1b[K');
  expect([draw(true, 10), draw(false, 1000)]).toEqual(['', '']);
  environment.restore();
});

test('a table aligns its columns and disarms control characters', () => {
  const rows = [
    ['a\x1b\n', '1'],
    ['b', '100'],
  ];
  expect(table(rows, { right: [1] })).toBe('a\\x1b\\n    1\nb        100');
});
