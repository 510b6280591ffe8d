// Builds a clone: `all` (the default), only the `addon`, or the `prebuilt` one that gets packed.
const fs = require('node:fs');
const { isPrebuildCurrent, prebuild } = require('./prebuild');
const steps = require('./steps');
const { requirePlatform } = require('./toolchain');
const { Failure, main } = require('./tools');

function buildNative(targets) {
  if (steps.hasCMake()) return steps.buildWithCMake(targets);
  // An addon in build/ would be loaded instead of the new one.
  fs.rmSync(steps.buildFolder, { recursive: true, force: true });
  prebuild();
}

const goals = {
  all: () => buildNative(['all']),
  addon() {
    if (!fs.existsSync(steps.buildFolder) && isPrebuildCurrent()) return;
    buildNative(['vrampool_addon', 'vrampool_shared']);
  },
  prebuilt: prebuild,
};

main(() => {
  const goal = process.argv[2] ?? 'all';
  if (!Object.hasOwn(goals, goal)) {
    throw new Failure(`Cannot build "${goal}". Use ${Object.keys(goals).join(', ')}.`);
  }
  requirePlatform();
  steps.installDependencies();
  steps.compileTypeScript();
  goals[goal]();
});
