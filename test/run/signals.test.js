// How the command's signals, terminal and ending pass through `vrampool run`.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const { MAIN, filesOf, nodeCalling, run, start, startRun } = require('./support');

/** Prints its group, then the name of each signal. It ends with 7 at SIGTERM. */
const listener = nodeCalling(({ alloc }) => {
  for (const name of ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'])
    process.on(name, () => console.log(name));
  process.on('SIGTERM', () => setImmediate(() => process.exit(7)));
  setInterval(() => {}, 1000);
  alloc(1);
  console.log(process.env.VRAMPOOL_GROUP);
});

test.each([
  ['exit 42', { status: 42, signal: null }],
  ['kill -TERM $$', { status: null, signal: 'SIGTERM' }],
  ['kill -KILL $$', { status: null, signal: 'SIGKILL' }],
  ['ulimit -c 0; kill -ABRT $$', { status: 134, signal: null }],
])('it ends as "%s" does, and leaves no file', async (script, ending) => {
  const result = await run([], ['sh', '-c', `echo $VRAMPOOL_GROUP; ${script}`]);
  expect(result).toMatchObject(ending);
  expect(filesOf(result.stdout.trim())).toEqual([]);
});

test.each([
  ['the launcher', 1],
  ['its whole process group', -1],
])('a signal for %s arrives once', async (_, sign) => {
  const { child, nextLine, ended } = startRun([], listener);
  const group = await nextLine();
  expect(filesOf(group)).toHaveLength(2);
  const expected = [group];
  for (const signal of ['SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGINT']) {
    process.kill(sign * child.pid, signal);
    await nextLine();
    // Signals are passed on in order, so a copy would come before this one.
    child.kill('SIGUSR2');
    await nextLine();
    expected.push(signal, 'SIGUSR2');
  }
  child.kill('SIGTERM');
  expect(await ended).toMatchObject({ status: 7, stdout: `${expected.join('\n')}\n`, stderr: '' });
  expect(filesOf(group)).toEqual([]);
});

test('the command has the terminal, and Ctrl-C ends both', async () => {
  const script = 'test -t 0 -a -t 1 -a -t 2 && read word </dev/tty && echo "got $word" && exec cat';
  const env = { NODE: process.execPath, MAIN, SCRIPT: script, SHELL: '/bin/sh' };
  const line = 'exec "$NODE" "$MAIN" run -- sh -c "$SCRIPT"';
  const { child, nextLine, ended } = start(['script', '-qec', line, '/dev/null'], { env });
  child.stdin.write('hello\n');
  expect([await nextLine(), await nextLine()]).toEqual(['hello', 'got hello']);
  child.stdin.write('\x03');
  expect((await ended).status).toBe(130);
});

const UNSHARE = ['unshare', '--user', '--map-root-user', '--pid', '--fork'];
const canUnshare = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'true']).status === 0;

(canUnshare ? test : test.skip)("as a container's first process, it stops at SIGTERM", async () => {
  const command = ['sh', '-c', 'echo $PPID; exec cat'];
  const { child, nextLine, ended } = startRun([], command, { launcher: UNSHARE });
  expect(await nextLine()).toBe('1');
  const launcher = fs.readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8');
  process.kill(Number(launcher), 'SIGTERM');
  expect(await ended).toMatchObject({ status: 143, signal: null });
});
