import type { OutOfMemoryError } from '../base/errors';
import { lazyBinding } from './addon';
import type { Backend, PoolConfig, SettingsInput } from './options';

/** Where a pool's memory is. */
export interface DeviceInfo {
  readonly backend: Backend;
  readonly ordinal: number;
  readonly name: string;
  /** As `nvidia-smi -L` shows it, but always with `GPU-`. Null without CUDA 11.4 or later. */
  readonly uuid: string | null;
  readonly totalBytes: number;
  /** Whether it is a GPU that uses the host's memory, as on a Jetson. */
  readonly integrated: boolean;
  /** The newest CUDA that the driver supports, such as `'12.4'`. Null without CUDA. */
  readonly cudaVersion: string | null;
  /** Such as `'8.0'`. Null without CUDA. */
  readonly computeCapability: string | null;
}

export interface OpenedPool {
  id: number;
  shared: boolean;
  config: PoolConfig;
  device: DeviceInfo;
}

interface PoolListener {
  grown(bytes: number, reservedBytes: number): void;
  outOfMemory(error: OutOfMemoryError): void;
  queueWoken(): void;
}

interface PoolBinding {
  create(input: SettingsInput): OpenedPool;
  openShared(input: SettingsInput): OpenedPool;
  initShared(input: SettingsInput): Promise<OpenedPool>;
  /** What the default pool has or would have. It opens nothing. */
  sharedBackend(input: SettingsInput): Backend;
  sharedStrict(input: SettingsInput): boolean;
  listen(pool: number, listener: PoolListener): void;
  close(pool: number): void;
  reserve(pool: number, sizeOrShare: string): void;
  reserveAsync(pool: number, sizeOrShare: string): Promise<void>;
  limit(pool: number): number;
  setLimit(pool: number, sizeOrShare: string): void;
  setQueueLimit(pool: number, waiters: number): void;
  trim(pool: number): number;
  withContext(pool: number, work: () => void): void;
  tag(pool: number, name: string): number;
  setTagLimit(pool: number, tag: string, bytes: number): void;
}

export const nativePools = lazyBinding<PoolBinding>('pools');
