// The machine to plan for: this one, or as much of another as the options describe.
import { totalmem } from 'node:os';
import { survey } from '../native/machine';
import { settingsInput } from '../native/options';
import { formatSize } from '../base/size';
import type { Wishes } from './options';
import type { MemoryPlan } from './types';

export interface Machine {
  device: MemoryPlan['device'];
  /** Set for a GPU of this machine. */
  ordinal?: number;
  /** It is a GPU whose memory is not the host's. */
  discrete: boolean;
  computeCapability?: string | null;
  cudaVersion?: string | null;
  host: { bytes: number; freeBytes: number; name: string };
  notes: string[];
}

function hostOf(described: number | undefined): Machine['host'] {
  if (described !== undefined) {
    return { bytes: described, freeBytes: described, name: 'the described host' };
  }
  const { device, freeBytes } = survey().measureMemory(null);
  const name = device.totalBytes < totalmem() ? 'this container' : 'this machine';
  return { bytes: device.totalBytes, freeBytes, name };
}

/** The GPU that the shared pool would open, or false. */
function chooseGpu(ordinal: number | undefined, notes: string[]): number | false {
  const { values } = survey().readSettings(settingsInput({ device: ordinal }));
  if (ordinal !== undefined || values.backend === 'cuda') return Number(values.device);
  const { gpus, absence } =
    values.backend === 'auto'
      ? survey().listGpus()
      : { gpus: [], absence: `VRAMPOOL_BACKEND is ${values.backend}` };
  if (gpus.length > 0) return Number(values.device);
  notes.push(
    `Planned for the CPU: ${absence.replace(/\.$/, '')}. ` +
      'To plan for a GPU, describe it with gpu.memory (--gpu-memory).',
  );
  return false;
}

export function machineOf({ gpu, hostMemory }: Wishes): Machine {
  const host = hostOf(hostMemory);
  const notes: string[] = [];
  if (typeof gpu === 'object') {
    const { memory, ...abilities } = gpu;
    const size = { totalBytes: memory, availableBytes: memory };
    const device = { kind: 'gpu', name: 'the described GPU', ...size } as const;
    return { device, discrete: true, ...abilities, host, notes };
  }

  const ordinal = gpu === false ? false : chooseGpu(gpu, notes);
  if (ordinal === false) {
    const size = { totalBytes: host.bytes, availableBytes: host.bytes };
    return { device: { kind: 'cpu', name: host.name, ...size }, discrete: false, host, notes };
  }

  const { device, freeBytes } = survey().measureMemory(ordinal);
  const { totalBytes, computeCapability, cudaVersion, integrated } = device;
  if (integrated) notes.push('The GPU shares its memory with the host, so offloading frees none.');
  if (freeBytes < totalBytes) {
    notes.push(`${formatSize(totalBytes - freeBytes)} of the GPU is in use now, and is left out.`);
  }
  const name = `GPU ${ordinal} (${device.name})`;
  return {
    device: { kind: 'gpu', name, totalBytes, availableBytes: freeBytes },
    ordinal,
    discrete: !integrated,
    computeCapability,
    cudaVersion,
    host,
    notes,
  };
}
