import { settingsInput } from '../../native/options';
import { nativePools } from '../../native/pools';
import type { Pool } from '../../pool/pool';

const sharedBackend = (): string => nativePools().sharedBackend(settingsInput({}));

/**
 * Throws if the settings name a backend that cannot open. Whoever names `cuda` wants an error where
 * there is no GPU, and not a runtime that falls back on the CPU with no limit.
 */
export function requireBackend(): void {
  sharedBackend();
}

/**
 * Why a pool, by default the shared one, cannot serve what runs on a GPU or on the CPU. It opens no
 * pool, since that takes memory on the GPU.
 */
export function whyOtherBackend(onGpu: boolean, pool?: Pool): string | undefined {
  const backend = pool?.config.backend ?? sharedBackend();
  if (backend === (onGpu ? 'cuda' : 'host')) return undefined;
  const advice = onGpu ? '' : '. Run it on the GPU, or set VRAMPOOL_BACKEND=host';
  return `it runs on the ${onGpu ? 'GPU' : 'CPU'}, and the pool's backend is ${backend}${advice}`;
}
