import { lazyBinding } from '../native/addon';
import type { ModelState } from '../native/stats';

interface ModelBinding {
  define(
    pool: number,
    name: string,
    limit: number,
    pinned: boolean,
    canUnload: boolean,
    priority: number,
    copyOf: string | undefined,
  ): number;
  matches(pattern: string, name: string): boolean;
  /** As the statistics show it, where a lone copy has no number. */
  name(pool: number, model: number): string;
  state(pool: number, model: number): ModelState;
  /** Gives back what is idle above the limit, and tells how much is still above it. */
  repay(pool: number): number;
  endLoad(pool: number, model: number, loaded: boolean): void;
  endUnload(pool: number, model: number): void;
}

export const native = lazyBinding<ModelBinding>('models');
