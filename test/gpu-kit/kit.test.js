// Packs the GPU kit, unpacks it elsewhere, and runs it on the stand-in driver.
const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { pack, stage } = require('../../scripts/gpu-kit/bundle');
const { readIfThere } = require('../../scripts/build/tools');
const { KEPT, PAGE, render } = require('../../scripts/gpu-kit/figures');
const { writeLibraries } = require('../cudart/libraries');
const standin = require('../driver/standin');
const { LLAMA_CUDA } = require('../runtimes/cuda-kit');
const { ROOT } = require('../support/child');

// Without GoogleTest there is no kit, which `npm test` reports.
const built = fs.existsSync(path.join(ROOT, 'build/gpu-kit/bin/checks'));
const suite = built || process.env.CI ? describe : describe.skip;

/** The report's opening: its headline, and a line for each check that did not pass. */
const verdictOf = (report) => report.split('About this run')[0];

suite('the GPU kit', () => {
  let folder;

  beforeAll(() => {
    folder = fs.mkdtempSync(path.join(os.tmpdir(), 'gpu kit '));
    pack(path.join(folder, 'kit.tar.gz'));
    execFileSync('tar', ['-xzf', 'kit.tar.gz'], { cwd: folder });
  });
  afterAll(() => fs.rmSync(folder, { recursive: true, force: true }));

  function run(steps, env = standin.env(), cwd = folder) {
    const file = path.join(cwd, 'gpu-report.md');
    fs.rmSync(file, { force: true });
    const { status, stderr } = spawnSync('vrampool-gpu-kit/run.sh', steps, {
      cwd,
      env: { PATH: '/usr/bin:/bin', PYTHON: 'no-such-python', ...env },
      encoding: 'utf8',
    });
    return { status, stderr, report: fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '' };
  }

  let whole;
  const runAll = () =>
    (whole ??= run([], { ...standin.env({ devices: 2 }), VRAMPOOL_LIMIT: 'ignored' }));

  /** A stand-in for Python, as a shell script. */
  function python(script) {
    const PYTHON = path.join(folder, 'python');
    fs.writeFileSync(PYTHON, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    return { ...standin.env(), PYTHON };
  }

  test('runs every step, and says that it was the stand-in and what it skipped', () => {
    const { status, report } = runAll();
    expect(report).not.toMatch(/FAILED|DIFFERS|not selected|did not reach/);
    expect(status).toBe(0);
    expect(report).toMatch(/^# .*\n\n\*\*This run used the stand-in driver, not a GPU/);
    expect(report).toMatch(/\| Device contract \| \d\d ok \|/);
    expect(report).toContain('| Stitched buffers on several streams | 2 ok, 2 skipped |');
    expect(report).toMatch(/skipped `StitchedStreams\/kernels.*cannot run kernels/);
    expect(report).toMatch(/\| cuMemSetAccess \| 16 MiB \|.* 60.80 \|/);
    expect(report).toMatch(/\| A file \| \d/);
    expect(report).toContain('| PyTorch training | skipped: no-such-python was not found. |');
    expect(report).toContain('the pool | skipped: The kit was made without --runtimes. |');
  });

  test('names in its verdict every check and step that was skipped', () => {
    const { report } = runAll();
    const checks = report.match(/(?<=^- )skipped `.*/gm);
    const steps = report.match(/(?<=^\| ).* \| skipped: .*(?= \|$)/gm);
    const lines = verdictOf(report).match(/^- .*/gm);
    expect(verdictOf(report)).toContain('**Not every check passed.**');
    expect(lines).toHaveLength(checks.length + steps.length);
    for (const text of [...checks, ...steps]) {
      expect(lines.join()).toContain(text.replace(' | ', ': '));
    }
  });

  test('runs each of its checks once, and the docs name one for each rule', () => {
    const listed = execFileSync(`${folder}/vrampool-gpu-kit/bin/checks`, ['--gtest_list_tests']);
    const names = String(listed)
      .split(/\n(?! )/)
      .map((text) => text.split('\n').map((line) => line.trim().split(' ')[0]))
      .flatMap(([name, ...tests]) => tests.map((test) => name + test))
      .filter((name) => !name.includes('Contract.') || name.endsWith('/cuda'));
    const ran = Array.from(runAll().report.matchAll(/^- (?:ok|skipped) `(.*?)`/gm), (m) => m[1]);
    expect(ran.sort()).toEqual(names.sort());

    const page = fs.readFileSync(path.join(ROOT, 'scripts/gpu-kit/README.md'), 'utf8');
    const cells = page.match(/[^|]+(?=\|$)/gm).join();
    const named = Array.from(cells.matchAll(/`(\w+)`/g), (m) => m[1]);
    const own = (name) => name.split('.')[1].split('/')[0];
    expect(named.filter((name) => !names.map(own).includes(name))).toEqual([]);
    const ofDriver = names.filter((name) => /(Promise|Model|Fault)\./.test(name)).map(own);
    expect(ofDriver.filter((name) => !named.includes(name))).toEqual([]);
  });

  test("makes the docs' figures from a report, but not from the stand-in's", () => {
    const { report } = runAll();
    expect(() => render(report)).toThrow(/from the stand-in/);
    expect(() => render('# Something else')).toThrow(/no report/);
    const page = render(report.replace('stand-in driver, not a GPU', 'card'));
    for (const line of report.match(/^\|.*/gm)) expect(page).toContain(line);
    const { nsPerOp } = JSON.parse(/^{.*"speed".*"vrampool".*/m.exec(report)[0]);
    const row = /^\| vrampool \| (.*) \|$/m.exec(page)[1].replaceAll(',', '').split(' | ');
    expect(row.map((cell) => Number(cell) > 0)).toEqual(Array(5).fill(true));
    expect(row[0] / nsPerOp).toBeCloseTo(1, 1);
    expect(page).not.toMatch(/^## PyTorch/m);
  });

  test('ends a step that hangs, has saved the report before it, and goes on', () => {
    const env = python(`cat '${folder}/gpu-report.md' >'${folder}/midway'; exec sleep 1000`);
    const { status, report } = run(['--seconds', '4', 'pytorch', 'runtimes'], env);
    expect(fs.readFileSync(`${folder}/midway`, 'utf8')).toContain('did not reach its end');
    expect(report).toMatch(/PyTorch training \| FAILED: out of time.*the pool \| skipped/s);
    expect(verdictOf(report)).toContain('- PyTorch training: **FAILED**: out of time');
    expect(status).toBe(1);
  });

  test('LongSweep: carries Node and the package, and runs the example and the turns with them', () => {
    const cwd = fs.mkdtempSync(path.join(folder, 'node'));
    pack(path.join(cwd, 'kit.tar.gz'), { node: true });
    execFileSync('tar', ['-xzf', 'kit.tar.gz'], { cwd });
    const { status, report } = run(['example', 'turns'], standin.env(), cwd);
    expect(report).toContain('| Models that take turns | ok |');
    expect(report.match(/ units?.* \| \d+\.\d \|$/gm)).toHaveLength(4);
    expect(report).toContain('from Node | skipped: No kernel ran: the driver of Stand-in GPU');
    expect(status).toBe(0);
  });

  describe('LongSweep: with the runtimes', () => {
    let cwd, libraries;
    // The published build has machine code for this card, so nothing is assembled.
    const machine = { computeMajor: 8, computeMinor: 6, driverVersion: 13000 };

    beforeAll(() => {
      cwd = fs.mkdtempSync(path.join(folder, 'runtimes'));
      pack(path.join(cwd, 'kit.tar.xz'), { node: true, runtimes: true, card: '8.6' });
      execFileSync('tar', ['-xf', 'kit.tar.xz'], { cwd });
      libraries = path.join(cwd, 'site/nvidia/cu13/lib');
      writeLibraries(libraries, [LLAMA_CUDA[13]], ['libcublasLt.so', 'libnvidia-ml.so']);
    });

    test('takes at most 60 MiB', () => {
      expect(fs.statSync(path.join(cwd, 'kit.tar.xz')).size).toBeLessThanOrEqual(60 * 2 ** 20);
    });

    test("runs llama's CUDA build on the libraries that only Python knows of", () => {
      const env = { ...standin.env(machine), PYTHON: 'python3', PYTHONPATH: `${cwd}/site` };
      const { status, report } = run(['doctor', 'runtimes'], env, cwd);
      expect(report).toMatch(/^ok +Runtime +node-llama-cpp .* on the GPU/m);
      expect(report).toMatch(/"allInPool": true,\s+"sleptEveryTurn": true/);
      expect(verdictOf(report)).toMatch(/skipped `sameOutputs`.*ONNX Runtime among them: skipped/s);
      expect(status).toBe(0);
    });

    test('fails when the stock runtime does, and the doctor says why', () => {
      const { status, report } = run(['doctor', 'runtimes'], standin.env(machine), cwd);
      expect(verdictOf(report)).toMatch(/WARNING.* lacks libcudart.*FAILED.* without vrampool/s);
      expect(status).toBe(1);
    });
  });

  test('fails, and quotes the cause, when the driver breaks a promise', () => {
    const env = standin.env({ fail: 'cuStreamWaitEvent:1:801:forever' });
    const { status, report } = run(['promises'], env);
    expect(status).toBe(1);
    expect(report).toMatch(/\d+ ok, \d FAILED/);
    expect(report).toContain('cuStreamWaitEvent failed with CUDA_ERROR_NOT_SUPPORTED');
    expect(verdictOf(report)).toMatch(/Some checks FAILED.*relies on: \*\*FAILED\*\* `Driver/s);
    expect(verdictOf(report)).toContain('- contract: not selected');
  });

  test('reports a driver that only differs from the model without failing', () => {
    const { status, report } = run(['model'], standin.env({ pollsToFinish: 1 }));
    expect(verdictOf(report)).toContain(
      '**DIFFERS** `DriverModel.QueriesSayNotReadyWhileWorkIsPending`',
    );
    expect(status).toBe(0);
  });

  test('skips what needs pages on a driver without them', () => {
    const steps = ['contract', 'streams', 'pool', 'aliases', 'costs', 'sleep', 'faults'];
    const { status, report } = run(steps, standin.env({}, 'standin-minimal'));
    expect(report).toMatch(/skipped `On\/PageContract.*The driver lacks/);
    expect(report).toContain('| cuMemAlloc |');
    expect(status).toBe(0);
  });

  test.each([
    ['WSL 2', { wsl: 1 }, 'AFullCard'],
    ['an integrated GPU', { integrated: 1, capacity: '2GiB', pageCacheBytes: '1280MiB' }, 'AnInte'],
  ])('checks the pool on %s', (_, settings, name) => {
    expect(run(['pool'], standin.env(settings)).report).toContain(`- ok \`PoolCheck.${name}`);
  });

  test('passes on the verdict of the training script', () => {
    const { status, report } = run(['pytorch'], python('echo Wrong losses >&2; exit 1'));
    expect(report).toMatch(/PyTorch training \| FAILED: exit code 1 .*Wrong losses/s);
    expect(status).toBe(1);
  });

  describe('judges the training runs', () => {
    const GRAPH = 'A graph is captured and replayed';
    const DENIED = 'CUDAPluggableAllocator does not yet support cacheInfo.';

    /** Runs train.py with no PyTorch, on runs that are sound but for the Python in `fault`. */
    function judge(fault) {
      const program = `import sys, unittest.mock
sys.modules["torch"] = unittest.mock.MagicMock(__version__="2")
import train
def sound():
    trials = dict.fromkeys(train.TRIALS, train.outcome(lambda: None))
    return dict(losses=[2.0, 1.0], allocated=1, reserved=1, seconds=1, trials=trials)
def error(text):
    return train.outcome(unittest.mock.Mock(side_effect=RuntimeError(text)))
runs = {name: sound() for name in train.RUNS}
${fault}
train.run_in_child = runs.get
sys.exit(train.main())`;
      const { status, report } = run(['pytorch'], python(`exec python3 -B -c '${program}'`));
      return [status, verdictOf(report).match(/(?<=^- PyTorch training: ).*/gm)?.[0]];
    }
    const trial = (name, title, text) => `runs["${name}"]["trials"]["${title}"] = error("${text}")`;

    test('that are sound', () => expect(judge('')).toEqual([0, undefined]));

    test.each([
      ['a wrong replay', trial('vrampool', GRAPH, 'Wrong'), 1, /FAILED.* A graph .*Wrong/],
      ['a wrong loss', 'runs["vrampool"]["losses"][1] = 1.01', 1, /FAILED.* The losses/],
      ['a loss that is no number', 'runs["vrampool"]["losses"][1] *= 0 * 1e999', 1, /The losses/],
      ["PyTorch's own wrong replay", trial('PyTorch', GRAPH, 'Wrong'), 0, /DIFFERS.* on PyTorch/],
      ['a denied feature', trial('vrampool', '`cudnn.benchmark`', DENIED), 0, /^skipped `cudnn/],
    ])('with %s', (_, fault, status, line) => {
      expect(judge(fault)).toEqual([status, expect.stringMatching(line)]);
    });
  });

  test.each([
    [
      'a measurement that ran out of memory',
      'bench',
      `echo '{"measurement":"speed","allocator":"vrampool","completed":false}'`,
      'benchmark',
      /FAILED\*\* `speed` of vrampool/,
    ],
    [
      'checks that hang after their last test',
      'checks',
      `case $1 in *list*) printf 'A.\\n  B\\n' && exit ;; esac
       printf '[ RUN      ] A.B\\n[       OK ] A.B\\n' && exec sleep 1000`,
      'pool',
      /FAILED\*\* `A.B` \(out of time/,
    ],
  ])('fails for %s', (_, program, script, step, line) => {
    const cwd = fs.mkdtempSync(path.join(folder, program));
    stage(cwd);
    fs.writeFileSync(`${cwd}/vrampool-gpu-kit/bin/${program}`, `#!/bin/sh\n${script}\n`);
    const { status, report } = run(['--seconds', '3', step], standin.env(), cwd);
    expect([status, verdictOf(report)]).toEqual([1, expect.stringMatching(line)]);
  });

  test('says so when there is no GPU', () => {
    const { status, report } = run([], standin.env({ devices: 0 }));
    expect(report).toMatch(/Nothing was checked[^]*sees no GPU/);
    expect(status).toBe(2);
  });

  test('refuses an unknown step', () => {
    expect(run(['kernel'])).toEqual({
      status: 2,
      stderr: expect.stringContaining('The steps are: contract'),
      report: '',
    });
  });
});

test("the docs' figures are those of the report that is kept, or say that there is none", () => {
  const words = (text) => text.replace(/[\s\\*_:-]+/g, '');
  expect(words(fs.readFileSync(PAGE, 'utf8'))).toBe(words(render(readIfThere(KEPT))));
});
