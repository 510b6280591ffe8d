export { isOutOfMemory, VrampoolError } from './errors';
export type { ErrorCode, OutOfMemoryError } from './errors';
export type { PoolConfig, PoolOptions } from './options';
export type { Size } from './size';
export type { PoolStats } from './stats';
