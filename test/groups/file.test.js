// The setting, and the file that it names.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const { runNode } = require('../support/child');
const { MiB, coded, openPool, thrownBy, times } = require('../support/pools');
const { cleanUp, fileOf, kill, member, processMember, stop, until } = require('./support');

afterEach(cleanUp);

const refusal = (text) => coded('CONFIG', expect.stringContaining(text));

function madeFile() {
  member().close();
  return fileOf();
}

function overwrite(file, position, bytes) {
  const descriptor = fs.openSync(file, 'r+');
  fs.writeSync(descriptor, bytes, 0, bytes.length, position);
  fs.closeSync(descriptor);
}

test.each(['a b', 'relative/path', '../up', '', 'x'.repeat(65), 7])('%j is no group', (group) => {
  expect(thrownBy(() => openPool({ group }))).toMatchObject(refusal('group option'));
});

test('a name is a private file, which status finds', async () => {
  const name = `test-${process.pid}`;
  const file = `/dev/shm/vrampool-${process.geteuid()}-${name}`;
  try {
    expect(member({ group: name }).config.group).toBe(name);
    expect(fs.statSync(file).mode & 0o777).toBe(0o600);
    const { stdout } = await runNode(['dist/tools/cli/main.js', 'status', '--json']);
    expect(JSON.parse(stdout).groups.map((group) => group.name)).toContain(name);
  } finally {
    fs.rmSync(file, { force: true });
  }
  expect(openPool({ group: null }).stats().group).toBeNull();
});

test.each([
  ['is a symbolic link', () => fs.symlinkSync(fileOf('elsewhere'), fileOf())],
  ['is a folder', () => fs.mkdirSync(fileOf())],
  ['is not a regular file', () => execFileSync('mkfifo', [fileOf()])],
  ['can be written by other users', () => fs.chmodSync(madeFile(), 0o666)],
  ['has format 9', () => overwrite(madeFile(), 0, Buffer.of(9))],
  ['is damaged', () => overwrite(madeFile(), 8, Buffer.from('nonsense'))],
  ['is damaged', () => fs.truncateSync(madeFile(), 4096)],
  ...(process.geteuid() === 0
    ? [['belongs to another user', () => fs.chownSync(madeFile(), 1, 1)]]
    : []),
])('a file that %s is refused', (problem, prepare) => {
  prepare();
  expect(thrownBy(member)).toMatchObject(refusal(`"${fileOf()}" (the group option) ${problem}`));
  expect(fs.existsSync(fileOf('elsewhere'))).toBe(false);
});

test("somebody's own file is left as it is", () => {
  fs.writeFileSync(fileOf(), 'notes\n', { mode: 0o600 });
  expect(thrownBy(member)).toMatchObject(refusal("is not a group's file"));
  expect(fs.readFileSync(fileOf(), 'utf8')).toBe('notes\n');
  expect(thrownBy(() => member({ group: fileOf('no/folder') }))).toMatchObject(refusal('opened'));
});

test('the file of dead members is used again, whatever they left in it', async () => {
  const dead = processMember({ VRAMPOOL_LIMIT: '32MiB' });
  await dead.run(({ alloc }) => void alloc('32MiB'));
  await kill(dead);
  const { ino, size } = fs.statSync(fileOf());
  const pool = member();
  pool.alloc('64MiB');
  pool.close();

  overwrite(fileOf(), 16, Buffer.alloc(size - 16, 0xff));
  const pools = times(2, member);
  for (const one of pools) one.alloc('64MiB').free();
  expect(pools[0].stats().group).toMatchObject({ reservedBytes: 64 * MiB, members: [{}, {}] });
  expect(fs.statSync(fileOf()).ino).toBe(ino);
});

describe('a file of format 1', () => {
  /** Every slot looks in use. */
  function writeOldFile() {
    const contents = Buffer.alloc(64 + 128 * 2048, 0x7f);
    contents.writeBigUInt64LE(1n);
    contents.write('vrpgroup', 8);
    fs.writeFileSync(fileOf(), contents, { mode: 0o600 });
    return contents;
  }

  test('is used again once its members are dead', async () => {
    writeOldFile();
    const { ino } = fs.statSync(fileOf());
    const children = times(3, () => processMember());
    await Promise.all(children.map((child) => child.run(({ alloc }) => void alloc('16MiB'))));
    const pool = member();
    pool.alloc('16MiB');
    expect(pool.stats().group).toMatchObject({ reservedBytes: 64 * MiB, members: { length: 4 } });
    expect(fs.statSync(fileOf()).ino).toBe(ino);
  });

  test('is left alone while one lives, and the error gives the way to upgrade', async () => {
    // A member of any format locks the byte of its slot's number.
    const old = processMember();
    await old.run(({ getPool }) => void getPool());
    await stop(old);
    const contents = writeOldFile();
    expect(thrownBy(member)).toMatchObject(
      refusal('Stop them all before you start this release, or give it another group'),
    );
    expect(fs.readFileSync(fileOf()).equals(contents)).toBe(true);
    await kill(old);
    member().alloc('64MiB');
  });
});

test('LongSweep: a group has 128 places', () => {
  const pools = times(128, () => member({ backend: 'simulated' }));
  expect(thrownBy(member)).toMatchObject(refusal('has 128 members'));
  pools[5].close();
  member();
});

test('members hear that their file has been removed', async () => {
  const child = processMember();
  await child.run(({ getPool }) => void getPool());
  fs.rmSync(fileOf());
  await child.run(({ alloc }) => void alloc(1));
  await until(() => child.run((_, { warnings }) => warnings.join().includes('has been removed')));
});
