// Packs the GPU kit, unpacks it elsewhere, and runs it on the stand-in driver.
const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { pack } = require('../../scripts/gpu-kit/bundle');
const standin = require('../driver/standin');
const { ROOT } = require('../support/child');

// Without GoogleTest there is no kit, which `npm test` reports.
const built = fs.existsSync(path.join(ROOT, 'build/gpu-kit/bin/checks'));
const suite = built || process.env.CI ? describe : describe.skip;

suite('the GPU kit', () => {
  let folder;

  beforeAll(() => {
    folder = fs.mkdtempSync(path.join(os.tmpdir(), 'gpu kit '));
    pack(path.join(folder, 'kit.tar.gz'));
    execFileSync('tar', ['-xzf', 'kit.tar.gz'], { cwd: folder });
  });
  afterAll(() => fs.rmSync(folder, { recursive: true, force: true }));

  function run(steps, env = standin.env()) {
    const file = path.join(folder, 'gpu-report.md');
    fs.rmSync(file, { force: true });
    const { status, stderr } = spawnSync('vrampool-gpu-kit/run.sh', steps, {
      cwd: folder,
      env: { PATH: '/usr/bin:/bin', PYTHON: 'no-such-python', ...env },
      encoding: 'utf8',
    });
    return { status, stderr, report: fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '' };
  }

  test('runs every step, and says that it was the stand-in and what it skipped', () => {
    const { status, report } = run([]);
    expect(report).not.toMatch(/FAILED|DIFFERS|not selected/);
    expect(status).toBe(0);
    expect(report).toMatch(/^# .*\n\n\*\*This run used the stand-in driver, not a GPU/);
    expect(report).toMatch(/\| Device contract \| \d\d ok \|/);
    expect(report).toMatch(/\| Driver rules that vrampool relies on \| \d\d ok \|/);
    expect(report).toContain('| Stitched buffers on several streams | 2 ok, 2 skipped |');
    expect(report).toMatch(/skipped `StitchedStreams\/kernels.*cannot run kernels/);
    expect(report).toMatch(/\| cuMemSetAccess \| 16 MiB \| \d/);
    expect(report).toMatch(/"allocator": ?"vrampool"/);
    expect(report).toContain('| PyTorch training | skipped: no-such-python was not found. |');
  });

  test('fails, and quotes the cause, when the driver breaks a promise', () => {
    const env = standin.env({ fail: 'cuStreamWaitEvent:1:801:forever' });
    const { status, report } = run(['promises'], env);
    expect(status).toBe(1);
    expect(report).toMatch(/\d+ ok, 2 FAILED/);
    expect(report).toContain('cuStreamWaitEvent failed with CUDA_ERROR_NOT_SUPPORTED');
    expect(report).toContain('| contract | not selected |');
  });

  test('reports a driver that only differs from the model without failing', () => {
    const { status, report } = run(['model'], standin.env({ pollsToFinish: 1 }));
    expect(report).toContain('**DIFFERS** `DriverModel.QueriesSayNotReadyWhileWorkIsPending`');
    expect(status).toBe(0);
  });

  test('skips what needs pages on a driver without them', () => {
    const steps = ['contract', 'streams', 'costs'];
    const { status, report } = run(steps, standin.env({}, 'standin-minimal'));
    expect(report).toMatch(/skipped `On\/PageContract.*The driver lacks/);
    expect(report).toContain('| cuMemAlloc |');
    expect(status).toBe(0);
  });

  test('passes on the verdict of the training script', () => {
    const { status, report } = run(['pytorch'], { ...standin.env(), PYTHON: 'false' });
    expect(report).toContain('| PyTorch training | FAILED with exit code 1 |');
    expect(status).toBe(1);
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
