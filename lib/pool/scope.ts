import type { Allocator, Budget } from './allocator';
import { requireFunction } from '../base/arguments';
import type { DeviceBuffer } from './buffer';
import { BufferList } from './buffer-list';
import { makeError } from '../base/errors';
import type { Size } from '../base/size';
import type { Stream } from './stream';

export interface AllocOptions {
  /** The stream whose work will use the buffer. Default: the default stream. */
  stream?: Stream;
  /** A name to count the buffer under, in statistics, messages and tag limits. */
  tag?: string;
}

/** Allocates buffers that are freed when the function that was given the scope ends. */
export interface Scope {
  alloc(size: Size, options?: AllocOptions): DeviceBuffer;
  tryAlloc(size: Size, options?: AllocOptions): DeviceBuffer | null;
}

export function runInScope<T>(allocator: Allocator, fn: (scope: Scope) => T, budget?: Budget): T {
  requireFunction(fn);
  allocator.requireOpen();
  const own = new BufferList();
  let ended = false;

  const alloc = (size: Size, options: unknown, orNull: boolean): DeviceBuffer | null => {
    if (ended) throw makeError('CLOSED', 'The scope has ended. Await the work that uses it.');
    const buffer = allocator.alloc(size, options, orNull, budget);
    if (buffer) own.add(buffer);
    return buffer;
  };
  const scope: Scope = {
    alloc: (size, options) => alloc(size, options, false) as DeviceBuffer,
    tryAlloc: (size, options) => alloc(size, options, true),
  };
  return withCleanup(
    () => fn(scope),
    () => {
      ended = true;
      own.freeAll();
    },
  );
}

/** Cleans up when `fn` returns or throws, or, if it returns a promise, when that settles. */
function withCleanup<T>(fn: () => T, cleanUp: () => void): T {
  let pending = false;
  try {
    const result = fn();
    if (typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then !== 'function') {
      return result;
    }
    const settled = Promise.resolve(result).finally(cleanUp);
    pending = true;
    return settled as T;
  } finally {
    if (!pending) cleanUp();
  }
}
