// npm's install step: keeps the prebuilt addon if it loads on this machine, and otherwise compiles.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { BUILD_ADVICE, gypEnvironment, requirePlatform } = require('./toolchain');
const { main, root, run } = require('./tools');

function whyAddonFails() {
  const load = `try { require('node-gyp-build')('.') } catch (e) { console.log(e.message) }`;
  const result = spawnSync(process.execPath, ['-e', load], { cwd: root, encoding: 'utf8' });
  return result.signal ?? result.stdout.trim();
}

main(() => {
  requirePlatform();
  // In a clone, the prepare step builds instead.
  if (fs.existsSync(path.join(root, 'tsconfig.json'))) return;
  const forced = process.env.npm_config_build_from_source === 'true';
  const reason = forced ? '--build-from-source was given' : whyAddonFails();
  if (!reason) return;
  console.error(`vrampool: compiling the addon. ${reason}`);
  run('node-gyp', ['rebuild'], { env: gypEnvironment(), advice: BUILD_ADVICE });
});
