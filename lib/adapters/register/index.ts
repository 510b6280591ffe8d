// Adapts the runtimes that the program loads, at the moment when it loads their native addons.
import '../../base/bundlers';
import { basename, delimiter } from 'node:path';
import { preferFirstCopy } from '../../native/copies';
import { watchForLostWork } from './children';
import { reportToLaunchers, RUN_FOLDERS } from './launcher';
import { preloadInWorkers } from './workers';

const INSTALLED = Symbol.for('vrampool.register');
const ONNX = 'onnxruntime_binding.node';
const LLAMA = 'llama-addon.node';

/* eslint-disable @typescript-eslint/no-require-imports -- a program without them loads neither */
const onnx = (): typeof import('./onnx') => require('./onnx') as typeof import('./onnx');
const llama = (): typeof import('./llama') => require('./llama') as typeof import('./llama');
/* eslint-enable @typescript-eslint/no-require-imports */

interface Loaded {
  exports: unknown;
  parent?: { filename?: string } | null;
}

function notice(loaded: Loaded, file: string): void {
  if (basename(file) === ONNX) {
    queueMicrotask(() => {
      onnx().adaptOnnxRuntime(file);
    });
  } else if (basename(file) === LLAMA) {
    const exports = loaded.exports as { init(): Promise<void> };
    loaded.exports = llama().adaptLlama(exports, loaded.parent?.filename ?? file);
  }
}

function install(): void {
  const dlopen = process.dlopen.bind(process);
  process.dlopen = (...args) => {
    dlopen(...args);
    notice(args[0] as Loaded, args[1]);
  };
  for (const [file, loaded] of Object.entries(require.cache)) if (loaded) notice(loaded, file);
  preloadInWorkers(__filename);
  const folders = process.env[RUN_FOLDERS];
  if (folders) reportToLaunchers(folders.split(delimiter));
  else watchForLostWork();
}

preferFirstCopy(module);

// node-llama-cpp tries its binary in a child process, which inherits the preload.
if (!Object.hasOwn(globalThis, INSTALLED) && process.env.TEST_BINDING_CP === undefined) {
  Object.defineProperty(globalThis, INSTALLED, { value: true });
  install();
}
