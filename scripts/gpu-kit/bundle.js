// `npm run gpu-kit`: builds the GPU kit and packs it into one archive.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const steps = require('../build/steps');
const { Failure, capture, main, root } = require('../build/tools');

const NAME = 'vrampool-gpu-kit';
const MAX_BYTES = 64 * 2 ** 20;
const programs = path.join(steps.buildFolder, 'gpu-kit', 'bin');
const SYSTEM_LIBRARY = /^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s))\.so\.\d+$/;

/** The oldest glibc that runs every program. Refuses one that needs any other library. */
function requiredGlibc() {
  const minors = fs.readdirSync(programs).flatMap((name) => {
    const text = capture('readelf', ['--dynamic', '--version-info', path.join(programs, name)]);
    for (const [, library] of text.matchAll(/\(NEEDED\).*\[(.*)\]/g)) {
      if (!SYSTEM_LIBRARY.test(library)) {
        throw new Failure(`The kit's ${name} needs ${library}. Install its static build.`);
      }
    }
    return [...text.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor));
  });
  return `2.${Math.max(...minors)}`;
}

function version() {
  const git = spawnSync('git', ['describe', '--always', '--dirty'], { cwd: root });
  const commit = git.status === 0 ? ` (${String(git.stdout).trim()})` : '';
  const { version } = require('../../package.json');
  return `vrampool ${version}${commit} for Linux ${process.arch}, glibc ${requiredGlibc()} or later`;
}

/** Packs the programs as they were last built, and gives what the kit says of itself. */
function pack(archive) {
  const stage = fs.mkdtempSync(path.join(os.tmpdir(), `${NAME}-`));
  const kit = path.join(stage, NAME);
  const description = version();
  try {
    fs.cpSync(programs, path.join(kit, 'bin'), { recursive: true });
    for (const name of ['run.sh', 'train.py', 'kernels.ptx', '../../LICENSE']) {
      fs.copyFileSync(path.join(__dirname, name), path.join(kit, path.basename(name)));
    }
    fs.writeFileSync(path.join(kit, 'VERSION'), `${description}\n`);
    capture('tar', ['-czf', archive, '-C', stage, NAME]);
  } finally {
    fs.rmSync(stage, { recursive: true, force: true });
  }
  if (fs.statSync(archive).size >= MAX_BYTES) throw new Failure(`${archive} is over 64 MiB.`);
  return description;
}

function buildAndPack() {
  if (!steps.hasCMake()) throw new Failure('The GPU kit needs CMake 3.19 or later.');
  steps.installDependencies();
  steps.configureCMake();
  if (!fs.existsSync(programs)) {
    throw new Failure(
      'The GPU kit needs GoogleTest and a static libstdc++. ' +
        'On Debian or Ubuntu: apt-get install g++ libgtest-dev',
    );
  }
  steps.buildWithCMake(['gpu_kit']);
  const archive = path.join(steps.buildFolder, `${NAME}.tar.gz`);
  const description = pack(archive);
  const size = (fs.statSync(archive).size / 2 ** 20).toFixed(1);
  console.log(`${path.relative(process.cwd(), archive)}: ${size} MiB, ${description}`);
  console.log(`On the GPU machine: tar -xzf ${NAME}.tar.gz && ${NAME}/run.sh`);
}

if (require.main === module) main(buildAndPack);

module.exports = { pack };
