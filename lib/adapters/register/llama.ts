// Attaches each `Llama` that node-llama-cpp makes, before its first model or estimate.
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { attach } from '../llama/attach';
import type { Llama } from '../llama/types';
import { bypass } from '../hosting/bypass';

type Method = (this: Llama, ...args: unknown[]) => unknown;
const METHODS = ['loadModel', 'getVramState'] as const;

const patches = new Map<string, Promise<void>>();

async function patch(loader: string): Promise<void> {
  const url = pathToFileURL(join(dirname(loader), 'Llama.js')).href;
  const loaded = (await import(url)) as { Llama: { prototype: Record<string, Method> } };
  const { prototype } = loaded.Llama;
  for (const name of METHODS) {
    const original = prototype[name] as Method;
    prototype[name] = async function (this: Llama, ...args) {
      // Attaching gives the object methods of its own, which call these.
      const method = attach(this, {}) && Object.hasOwn(this, name) ? this[name] : original;
      return await (method as Method).apply(this, args);
    };
  }
}

/** `loader` is the file that has just loaded the binding. The result stands for its exports. */
export function adaptLlama(exports: { init(): Promise<void> }, loader: string): object {
  const patched =
    patches.get(loader) ??
    patch(loader).catch(() => {
      bypass('node-llama-cpp', 'its modules were bundled. Mark the package as external');
    });
  patches.set(loader, patched);
  // getLlama() waits for this. The binding's own properties are read-only.
  const init = (): Promise<void> => patched.then(() => exports.init());
  return Object.create(exports, { init: { value: init } }) as object;
}
