// Makes node-llama-cpp's figures for free memory those of the pool.
import type { Calls } from './calls';
import { roomIn } from './room';
import type { Llama, MemoryState } from './types';

/** What the package keeps free of VRAM or RAM. Before 3.19 that is a reservation. */
export function paddingOf(llama: Llama, onGpu: boolean): number {
  const { padding } = onGpu ? llama._vramOrchestrator : llama._ramOrchestrator;
  return padding ?? (onGpu ? llama._vramPadding : llama._ramPadding)?.size ?? 0;
}

export function adaptEstimates(llama: Llama, calls: Calls): void {
  const { pool } = calls;
  const onGpu = pool.device.backend === 'cuda';
  const orchestrator = onGpu ? llama._vramOrchestrator : llama._ramOrchestrator;

  const read = orchestrator._getMemoryState;
  const stateWith = (machine: MemoryState, padding: number): MemoryState => {
    const { limit } = pool.config;
    // The caller takes its padding off. It is meant for the whole device, so the limit gets its share.
    const room = roomIn(pool, calls.tag, padding * (1 - limit / machine.total));
    const otherGpus = onGpu ? Math.max(machine.total - pool.device.totalBytes, 0) : 0;
    const freeOnThose = otherGpus > 0 ? machine.free - pool.stats().deviceFreeBytes : 0;
    const free = room + freeOnThose;
    const total = limit + otherGpus;
    return {
      total,
      free: Math.max(Math.floor(free), 0),
      unifiedSize: Math.min(machine.unifiedSize, total),
    };
  };
  orchestrator._getMemoryState = () => {
    // Before 3.19, the caller cannot take a promise.
    const machine = read();
    const padded = (state: MemoryState): MemoryState => stateWith(state, paddingOf(llama, onGpu));
    return machine instanceof Promise ? machine.then(padded) : padded(machine);
  };

  const reserve = orchestrator.reserveMemory.bind(orchestrator);
  orchestrator.reserveMemory = (bytes) => reserve((calls.expectedBytes = bytes));

  if (onGpu) {
    const original = llama.getVramState.bind(llama);
    llama.getVramState = async () => {
      await original(); // It throws if the instance is disposed of.
      const state = stateWith(await read(), 0);
      return { ...state, used: state.total - state.free };
    };
  } else {
    llama._swapOrchestrator._getMemoryState = () => ({ total: 0, free: 0, unifiedSize: 0 });
  }
}
