// Installs the package as users do, each way in an empty folder, and uses it there.
// Usage: package.js [tarball] [fallback] [git] [bundled]. The git check takes the last commit.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { bin, capture, environmentForNpm, isInstalled, main, root } = require('../build/tools');
const { examplesOf } = require('./examples');

const manifest = require('../../package.json');
const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((name) => !name.endsWith('.json'))
  .map((name) => path.join(manifest.name, name));

// Several checks compile the same sources, each in a folder of its own.
if (isInstalled('ccache')) {
  process.env.CXX ??= 'ccache g++';
  process.env.CCACHE_DIR ??= path.join(root, '.cache/ccache');
  process.env.CCACHE_NOHASHDIR = '1';
}

/** A new project, with helpers that act in it. */
function createProject(scratch, env = environmentForNpm()) {
  const cwd = path.join(scratch, 'project');
  fs.mkdirSync(cwd);
  const project = {
    installed: (file) => path.join(cwd, 'node_modules/vrampool', file),
    run: (command, ...args) => capture(command, args, { cwd, env }),
    write: (file, text) => fs.writeFileSync(path.join(cwd, file), text),
  };
  project.write('package.json', '{}');
  return project;
}

function pack(scratch) {
  const output = capture('npm', ['pack', '--json', '--pack-destination', scratch]);
  return path.join(scratch, Object.values(JSON.parse(output))[0].filename);
}

function environmentWithoutCompiler(scratch) {
  const folder = path.join(scratch, 'bin');
  fs.mkdirSync(folder);
  for (const name of ['node', 'npm', 'npx', 'sh']) {
    fs.symlinkSync(capture('sh', ['-c', `command -v ${name}`]).trim(), path.join(folder, name));
  }
  return { ...environmentForNpm(), PATH: folder };
}

function checkExampleAndCommand(project) {
  project.write('example.mjs', examplesOf(path.join(root, 'README.md'))[0].code);
  project.run('node', 'example.mjs');
  project.write('trace.csv', 'op,id,bytes,stream\nalloc,1,4096,0\nfree,1,,\n');
  const replay = project.run('npx', '--no', 'vrampool', 'replay', 'trace.csv', '--json');
  assert.equal(JSON.parse(replay).peakRequestedBytes, 4096);
  const library = project.run('node', '-p', 'require("vrampool/capi").libraryPath()').trim();
  assert.ok(fs.existsSync(library), `${library} is missing`);
}

function checkImportAndRequire(project) {
  project.write(
    'modules.mjs',
    `import assert from 'node:assert/strict';
    import { createRequire } from 'node:module';
    for (const name of ${JSON.stringify(ENTRY_POINTS)}) {
      const imported = await import(name);
      const required = Object.entries(createRequire(import.meta.url)(name));
      assert.equal(required.length === 0, name === 'vrampool/register', name);
      for (const [key, value] of required) assert.equal(imported[key], value, name + ' ' + key);
    }`,
  );
  project.run('node', 'modules.mjs');
}

function checkTypes(project) {
  const source = `${ENTRY_POINTS.map((name, i) => `export * as m${i} from '${name}';`).join('\n')}
    import { alloc } from 'vrampool';
    export const address: bigint = alloc('1MiB').address;
    // @ts-expect-error
    alloc(true);`;
  const files = ['types.mts', 'types.cts'];
  for (const file of files) project.write(file, source);
  const types = ['--types', 'node', '--typeRoots', path.join(root, 'node_modules/@types')];
  project.run(bin('tsc'), '--noEmit', '--strict', '--module', 'node16', ...types, ...files);
}

const checks = {
  // Prebuilt, on a machine with nothing but Node.
  tarball(scratch) {
    const project = createProject(scratch, environmentWithoutCompiler(scratch));
    project.run('npm', 'install', pack(scratch));
    assert.ok(!fs.existsSync(project.installed('build')), 'the addon was compiled');
    checkExampleAndCommand(project);
    checkImportAndRequire(project);
    checkTypes(project);
  },
  // A tarball with no prebuilt addon for this machine.
  fallback(scratch) {
    const project = createProject(scratch);
    project.run('npm', 'install', '--ignore-scripts', pack(scratch));
    fs.rmSync(project.installed('prebuilds'), { recursive: true });
    project.run('npm', 'rebuild', 'vrampool');
    checkExampleAndCommand(project);
  },
  git(scratch) {
    const project = createProject(scratch);
    const commit = capture('git', ['rev-parse', 'HEAD']).trim();
    project.run('npm', 'install', '--allow-git=root', `git+${pathToFileURL(root)}#${commit}`);
    checkExampleAndCommand(project);
  },
  // A bundle that holds the package says to mark it external, and works once it is.
  bundled(scratch) {
    const project = createProject(scratch);
    project.run('npm', 'install', '--ignore-scripts', 'esbuild@0.25', pack(scratch));
    const bundleAndRun = (file, ...flags) => {
      const format = `--format=${file.endsWith('.mjs') ? 'esm' : 'cjs'}`;
      const output = ['--bundle', '--platform=node', format, `--outfile=out/${file}`];
      project.run('node_modules/.bin/esbuild', 'main.js', ...output, ...flags);
      return project.run('node', `out/${file}`);
    };
    for (const name of ENTRY_POINTS) {
      const program = `import '${name}'; import { alloc } from 'vrampool'; console.log(alloc(9).byteLength);`;
      project.write('main.js', program);
      for (const file of ['main.cjs', 'main.mjs']) {
        assert.throws(() => bundleAndRun(file), /Error: vrampool was bundled.* as external/, name);
        assert.match(bundleAndRun(file, '--external:vrampool'), /9/);
      }
    }
  },
};

main(() => {
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(checks)) {
    assert.ok(Object.hasOwn(checks, name), `The checks are ${Object.keys(checks).join(', ')}`);
    const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-package-'));
    try {
      checks[name](scratch);
      console.log(`The ${name} install works.`);
    } finally {
      fs.rmSync(scratch, { recursive: true });
    }
  }
});
