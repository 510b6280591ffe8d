// An automatic context size fills whatever node-llama-cpp is told is free.
import type { Calls } from './calls';
import { roomIn, wantedByOthers } from './room';
import type { LlamaModel, MemoryState, SizeOptions } from './types';

/** Other models give way for this many tokens. node-llama-cpp shrinks a failed context to no fewer. */
const USEFUL_TOKENS = 4096;
/** The package rounds a size up to a multiple of this. */
const PADDING_TOKENS = 256;

/** Has the model's automatic contexts take what the other models leave. */
export function sizeContexts(model: LlamaModel, { pool, tag }: Calls): void {
  const { llama } = model;
  const onGpu = pool.device.backend === 'cuda';
  const gpus = onGpu ? llama._bindings.getGpuDeviceInfo().deviceNames.length : 1;
  const key = onGpu ? 'getVramState' : 'getRamState';
  const orchestrator = onGpu ? llama._vramOrchestrator : llama._ramOrchestrator;

  const leaving = (bytes: number, options: SizeOptions): SizeOptions => {
    const getState = async (): Promise<MemoryState> => {
      const state = await (options[key]?.() ?? orchestrator.getMemoryState());
      // Each GPU that has layers needs its own compute buffer, however few they are, so the pool's
      // must hold an even share.
      const even = gpus > 1 ? (roomIn(pool, tag) - bytes) * gpus : Infinity;
      return { ...state, free: Math.max(Math.min(state.free - bytes, even), 0) };
    };
    return { ...options, [key]: getState };
  };

  const resolver = model.fileInsights.configurationResolver;
  const resolve = resolver.resolveContextContextSize.bind(resolver);
  resolver.resolveContextContextSize = async (size, options) => {
    const automatic = size === undefined || size === 'auto' || typeof size === 'object';
    const wanted = automatic ? wantedByOthers(pool, tag) : 0;
    if (wanted === 0) return resolve(size, leaving(0, options));
    const { min = 0, max = Infinity } = Object(size) as { min?: number; max?: number };
    const useful = Math.min(Math.max(min, USEFUL_TOKENS), max);
    const left = await resolve(
      size,
      leaving(wanted, { ...options, ignoreMemorySafetyChecks: true }),
    );
    if (left <= useful) return resolve({ min, max: useful }, leaving(0, options));
    if (left === Math.min(max, model.trainContextSize)) return left;
    return Math.max(left - (left % PADDING_TOKENS), useful);
  };
}
