// What a native build needs from the machine.
const fs = require('node:fs');
const path = require('node:path');
const { Failure, isInstalled, jobs } = require('./tools');

const BUILD_ADVICE =
  'The native build failed; the first error above says why. It needs a C++17 compiler ' +
  '(GCC 10 or Clang 12, or later) and no CUDA toolkit.';

function requirePlatform({ platform, arch } = process) {
  if (platform === 'linux' && ['x64', 'arm64'].includes(arch)) return;
  throw new Failure(
    `${platform}-${arch} is not supported. vrampool runs on Linux, on x64 and arm64. ` +
      'On Windows use WSL 2, and on macOS a Linux container.',
  );
}

function requireTools(commands) {
  const missing = commands.filter((command) => !isInstalled(command));
  if (missing.length === 0) return;
  throw new Failure(
    `Building the addon needs ${missing.join(' and ')}. On Debian or Ubuntu:\n` +
      '  apt-get install g++ make python3\n' +
      'Or run `npm pack` on a machine that has them, and install that file here.',
  );
}

function requireCompiler() {
  requireTools([process.env.CXX ?? 'c++']);
}

/** Checks for node-gyp's tools, and gives the environment to run it in. */
function gypEnvironment() {
  const { CXX, MAKE, PYTHON, npm_config_python } = process.env;
  requireTools([CXX ?? 'g++', MAKE ?? 'make', npm_config_python ?? PYTHON ?? 'python3']);
  // With the running Node's own headers, node-gyp downloads nothing.
  const prefix = path.resolve(process.execPath, '../..');
  const hasHeaders = fs.existsSync(path.join(prefix, 'include/node/common.gypi'));
  return { JOBS: String(jobs), ...(hasHeaders && { npm_config_nodedir: prefix }), ...process.env };
}

module.exports = { BUILD_ADVICE, gypEnvironment, requireCompiler, requirePlatform };
