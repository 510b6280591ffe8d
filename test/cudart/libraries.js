// Completes the stand-in CUDA libraries for the binaries that are to run on them. See README.md.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const standin = require('../driver/standin');

const BUILD = standin.env().LD_LIBRARY_PATH;
const RUNTIME = path.join(BUILD, 'libstandin_runtime.so');

/** Calls that may do nothing. Any other that is not written by hand aborts with its name. */
const IDLE = /^(cublas|cudnn|cufft|__cuda(Register|Unregister)|cudaFunc[GS]etAttribute)/;

/** Newer ONNX providers also import one call of the driver that the stand-in driver lacks. */
const IMPORTED = / U (\w+(?=@libcu)|cuTensorMapEncodeTiled)/g;

const output = (command, args, input) =>
  execFileSync(command, args, { input, encoding: 'utf8', maxBuffer: 2 ** 28 });
const matches = (text, pattern) => [...new Set(Array.from(text.matchAll(pattern), (m) => m[1]))];

/** They load cuDNN when they first need it, and look its functions up by name. */
function cudnnNamesIn(binary) {
  if (!path.basename(binary).startsWith('libonnxruntime')) return [];
  return matches(output('readelf', ['-p', '.rodata', binary]), /] {2}(cudnn[A-Z]\w+)$/gm);
}

function definition(name) {
  const body = IDLE.test(name)
    ? 'return 0;'
    : `fputs("The stand-in CUDA runtime has no ${name}.\\n", stderr); abort();`;
  return `long ${name}(void) { ${body} }`;
}

/**
 * Fills `folder` with every CUDA library that `binaries` link to, and `alsoNamed`. Gives
 * `env(settings)`: the variables that make a child process use them, on the stand-in driver.
 */
function writeLibraries(folder, binaries, alsoNamed = []) {
  const symbols = (...args) => output('nm', ['--dynamic', ...args]);
  const written = matches(symbols('--defined-only', RUNTIME), / T (\w+)/g);
  const imported = matches(symbols('--undefined-only', ...binaries), IMPORTED);
  const wanted = new Set([...imported, ...binaries.flatMap(cudnnNamesIn)]);
  const source = [
    '#include <stdio.h>\n#include <stdlib.h>',
    ...[...wanted].filter((name) => !written.includes(name)).map(definition),
  ];
  const file = path.join(folder, 'libstandin_rest.so');
  const flags = ['-shared', '-fPIC', '-xc', '-', '-xnone', '-Wl,--no-as-needed', RUNTIME];
  fs.mkdirSync(folder, { recursive: true });
  output(process.env.CC ?? 'cc', [...flags, '-o', file], source.join('\n'));

  const needed = matches(output('readelf', ['-d', ...binaries]), /\[(libcu(?!da\.)[^\]]+)\]/g);
  for (const name of new Set([...needed, 'libcudnn.so.9', ...alsoNamed])) {
    fs.symlinkSync(file, path.join(folder, name));
  }
  return (settings) => ({ ...standin.env(settings), LD_LIBRARY_PATH: `${folder}:${BUILD}` });
}

module.exports = { writeLibraries };
