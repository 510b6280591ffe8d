const { requirePlatform } = require('../../scripts/build/toolchain');
const { Failure, capture } = require('../../scripts/build/tools');
const { runNode } = require('../support/child');

test('only Linux on x64 and arm64 is supported', () => {
  expect(() => requirePlatform({ platform: 'linux', arch: 'x64' })).not.toThrow();
  expect(() => requirePlatform({ platform: 'linux', arch: 'arm64' })).not.toThrow();
  expect(() => requirePlatform({ platform: 'darwin', arch: 'arm64' })).toThrow(
    /darwin-arm64 is not supported.*Linux container/,
  );
  expect(() => requirePlatform({ platform: 'linux', arch: 'ppc64' })).toThrow(Failure);
});

test('a missing compiler is named, with the way to get one', async () => {
  const { stderr } = await runNode(
    ['-e', 'require("./scripts/build/toolchain").gypEnvironment()'],
    {
      env: { CXX: 'no-such-compiler' },
    },
  );
  expect(stderr).toMatch(/needs no-such-compiler\..*apt-get install g\+\+/s);
});

test('a failed step shows its command, its output and the advice', () => {
  expect(() => capture('sh', ['-c', 'echo first error; exit 3'], { advice: 'Try this.' })).toThrow(
    /failed \(exit code 3\)\.\nfirst error\nTry this\.$/,
  );
});
