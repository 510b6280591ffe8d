// The steps of a build in a clone. Each does little when its output is up to date.
const fs = require('node:fs');
const path = require('node:path');
const { environmentWithTools, unpack } = require('./debian');
const { BUILD_ADVICE, requireCompiler } = require('./toolchain');
const {
  Failure,
  bin,
  capture,
  environmentForNpm,
  isInstalled,
  jobs,
  readIfThere,
  root,
  run,
} = require('./tools');

const buildFolder = path.join(root, 'build');

function installDependencies() {
  const { dependencies, devDependencies } = require('../../package.json');
  const isThere = (name) => fs.existsSync(path.join(root, 'node_modules', name));
  if (Object.keys({ ...dependencies, ...devDependencies }).every(isThere)) return;
  console.error('vrampool: installing dependencies');
  run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--loglevel=error'], {
    env: environmentForNpm(),
  });
}

/** For a folder that pins its own packages. An install from git would download devDependencies. */
function installPackages(folder, what) {
  const { dependencies } = require(path.join(folder, 'package.json'));
  const versionOf = (name) =>
    JSON.parse(readIfThere(path.join(folder, 'node_modules', name, 'package.json')) ?? '{}')
      .version;
  if (Object.entries(dependencies).some(([name, version]) => versionOf(name) !== version)) {
    console.error(`vrampool: installing ${what}`);
    run('npm', ['ci', '--prefix', folder, '--ignore-scripts', '--no-audit', '--loglevel=error'], {
      env: environmentForNpm(),
    });
  }
}

/** The real runtimes, for tests and benchmarks. */
function installRuntimes() {
  installPackages(path.join(root, 'test/packages'), 'the runtimes that the tests use');
  // The manual's examples import it by name.
  const link = path.join(root, 'node_modules/onnxruntime-node');
  if (!fs.existsSync(link)) fs.symlinkSync('../test/packages/node_modules/onnxruntime-node', link);
}

function hasCMake() {
  const env = environmentWithTools();
  if (!isInstalled('cmake', env)) return false;
  const [major, minor] = capture('cmake', ['--version'], { env }).match(/\d+/g).map(Number);
  return major > 3 || minor >= 19;
}

function cmakeCache() {
  return readIfThere(path.join(buildFolder, 'CMakeCache.txt')) ?? '';
}

function configureCMake() {
  const needed = 'CMake 3.19 or later';
  if (!hasCMake()) {
    unpack(needed, ['cmake', 'cmake-data', 'ninja-build']);
    if (!hasCMake()) throw new Failure(`This needs ${needed}, and your distribution's is older.`);
  }
  const cache = cmakeCache();
  const generated = ['build.ninja', 'Makefile'].some((name) =>
    fs.existsSync(path.join(buildFolder, name)),
  );
  const isOurs = cache.includes(`CMAKE_HOME_DIRECTORY:INTERNAL=${root}\n`);
  if (generated && isOurs && /CMAKE_JS/.test(cache)) return;
  requireCompiler();
  fs.rmSync(buildFolder, { recursive: true, force: true });
  const env = environmentWithTools();
  const generator = isInstalled('ninja', env) ? 'Ninja' : 'Unix Makefiles';
  capture(bin('cmake-js'), ['configure', '-G', generator], { env, advice: BUILD_ADVICE });
}

function refreshCMake() {
  capture('cmake', [buildFolder], { env: environmentWithTools() });
}

function installGoogleTest() {
  const isMissing = () => cmakeCache().includes('GTest_DIR-NOTFOUND');
  configureCMake();
  if (isMissing()) refreshCMake(); // It may have been installed since.
  if (!isMissing()) return;
  unpack('GoogleTest', ['libgtest-dev']);
  refreshCMake();
}

function buildWithCMake(targets = ['all']) {
  configureCMake();
  run('cmake', ['--build', buildFolder, '--parallel', String(jobs), '--target', ...targets], {
    env: environmentWithTools(),
    advice: BUILD_ADVICE,
  });
}

module.exports = {
  buildFolder,
  buildWithCMake,
  hasCMake,
  installDependencies,
  installGoogleTest,
  installPackages,
  installRuntimes,
  refreshCMake,
};
