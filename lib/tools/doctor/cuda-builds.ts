// Whether a runtime's CUDA library can load on this machine, and run on its driver and card.
import { spawnSync } from 'node:child_process';
import { basename, dirname, resolve } from 'node:path';
import type { DeviceInfo } from '../../native/pools';
import { imageFor, type Module, readModules } from './kernels';

export interface Obstacle {
  /** It goes on from "its CUDA build". */
  reason: string;
  advice: string;
}

export const LIBRARY_ADVICE = 'Install what it lacks, or add its folder to LD_LIBRARY_PATH.';
/** A runtime has loaded these before it opens its CUDA library. */
const OWN_LIBRARY = /^lib(ggml|onnxruntime)/;
const TRACE_TIMEOUT_MS = 30_000;

const tenths = (version: string): number => Math.round(10 * Number(version));
const dotted = (version: number): string => (version / 10).toFixed(1);
const unique = <T>(items: T[]): T[] => [...new Set(items)];

/**
 * What the dynamic loader says of loading `names` into Node, from the folder of `library`. It runs
 * none of their code. LD_PRELOAD cannot hold a path with a space, so the names are relative.
 */
function trace(library: string, ...names: string[]): string {
  const folders = process.env.LD_LIBRARY_PATH?.split(':').filter(Boolean) ?? [];
  const { output } = spawnSync(process.execPath, ['--version'], {
    cwd: dirname(library),
    env: {
      LD_TRACE_LOADED_OBJECTS: '1',
      LD_LIBRARY_PATH: folders.map((folder) => resolve(folder)).join(':'),
      LD_PRELOAD: [`./${basename(library)}`, ...names].join(' '),
    },
    encoding: 'utf8',
    timeout: TRACE_TIMEOUT_MS,
  });
  // It is null if the process could not start.
  return (output as (string | null)[] | null)?.join('\n') ?? '';
}

/** For a library that the runtime opens only when it first needs it. */
export function lacksLibrary(library: string, name: string): boolean {
  return trace(library, name).includes(`'${name}' from LD_PRELOAD cannot be preloaded`);
}

function whyNoKernels(modules: Module[], card: string, driver: string): Obstacle | undefined {
  // A build may have extra modules for some cards, so one that runs is enough.
  const chosen = modules.flatMap((module) => imageFor(module, tenths(card)) ?? []);
  if (modules.length === 0 || chosen.some(({ cuda }) => cuda <= tenths(driver))) return undefined;
  if (chosen[0]) {
    const needed = dotted(chosen[0].cuda);
    return {
      reason:
        `has no machine code for compute capability ${card}, and its PTX needs a driver for ` +
        `CUDA ${needed}, where this one is for ${driver}`,
      advice: `Install a driver for CUDA ${needed} or later, or build it from source for this GPU.`,
    };
  }
  const images = modules.flatMap((module) => module.images);
  const cards = unique(images.map(({ capability }) => capability)).sort((a, b) => a - b);
  return {
    reason: `has no code for compute capability ${card}, only for ${cards.map(dotted).join(', ')}`,
    advice: 'Install a version that supports this GPU, or build it from source for this GPU.',
  };
}

export function whyCannotRun(library: string, gpu: DeviceInfo): Obstacle | undefined {
  let modules;
  try {
    modules = readModules(library);
  } catch (error) {
    const reason = `cannot be read from ${library}: ${(error as Error).message}`;
    return { reason, advice: 'Install the package again.' };
  }

  const loaded = trace(library);
  const missing = [
    ...Array.from(loaded.matchAll(/(\S+) => not found/g), ([, name = '']) => name),
    ...Array.from(
      loaded.matchAll(/([^/\s]+): version `(.+?)' not found/g),
      ([, name = '', version = '']) => `a ${name} with ${version}`,
    ),
  ].filter((name) => !OWN_LIBRARY.test(name));
  if (missing.length > 0) {
    return { reason: `lacks ${unique(missing).join(', ')}`, advice: LIBRARY_ADVICE };
  }

  const { cudaVersion: driver, computeCapability: card } = gpu;
  if (driver === null || card === null) return undefined;
  // These bear CUDA's major version, and work with every driver of that or a later one.
  const major = /libcu(?:dart|blas|blasLt)\.so\.(\d+)/.exec(loaded)?.[1] ?? '0';
  if (Number(major) > Number(driver)) {
    return {
      reason: `needs a driver for CUDA ${major}, where this one is for ${driver}`,
      advice: `Install a driver for CUDA ${major}, or a build for an earlier CUDA.`,
    };
  }
  return whyNoKernels(modules, card, driver);
}
