// Builds prebuilds/linux-ARCH with binding.gyp.
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { BUILD_ADVICE, gypEnvironment } = require('./toolchain');
const { bin, readIfThere, root, run } = require('./tools');

const INPUTS = ['binding.gyp', 'native', 'scripts/build/sources.js'];
const arch = process.env.PREBUILD_ARCH ?? process.arch;
const output = path.join(root, `prebuilds/linux-${arch}`);
const stamp = path.join(output, 'sources.sha256');

function hashOfInputs() {
  const hash = createHash('sha256');
  const add = (name) => {
    const file = path.join(root, name);
    if (fs.statSync(file).isFile()) return hash.update(`${name}\0`).update(fs.readFileSync(file));
    for (const child of fs.readdirSync(file).sort()) add(`${name}/${child}`);
  };
  INPUTS.forEach(add);
  return hash.digest('hex');
}

function isPrebuildCurrent() {
  return readIfThere(stamp) === hashOfInputs();
}

/** Another architecture's addon from older sources must not be packed with this JavaScript. */
function removeStalePrebuilds(hash) {
  const folder = path.dirname(output);
  for (const name of fs.existsSync(folder) ? fs.readdirSync(folder) : []) {
    if (readIfThere(path.join(folder, name, path.basename(stamp))) === hash) continue;
    fs.rmSync(path.join(folder, name), { recursive: true });
  }
}

function prebuild() {
  const hash = hashOfInputs();
  removeStalePrebuilds(hash);
  if (fs.existsSync(stamp)) return;
  const env = gypEnvironment();
  console.error('vrampool: compiling the addon with node-gyp');
  // In a copy, because node-gyp would wipe CMake's build folder.
  const stage = path.join(root, '.cache/prebuild');
  fs.rmSync(stage, { recursive: true, force: true });
  for (const name of INPUTS) {
    fs.cpSync(path.join(root, name), path.join(stage, name), { recursive: true });
  }
  const flags = ['--napi', '--strip', '--tag-libc', '--name=vrampool', `--out=${root}`];
  run(bin('prebuildify'), [...flags, `--target=${process.versions.node}`], {
    cwd: stage,
    env: { npm_config_loglevel: 'warn', ...env },
    advice: BUILD_ADVICE,
  });
  fs.writeFileSync(stamp, hash);
  fs.rmSync(stage, { recursive: true });
}

module.exports = { isPrebuildCurrent, prebuild };
