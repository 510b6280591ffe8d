import { types } from 'node:util';
import { type Allocator, noteResident } from '../allocator';
import { optionsOf, requireFunction } from '../../base/arguments';
import type { DeviceBuffer } from '../buffer';
import { invalidArgument, isOutOfMemory, makeError } from '../../base/errors';
import { runInScope, type Scope } from '../scope';
import { parseSize } from '../../base/size';
import { Flag, Kind, native, type Outcome, type Taken } from './binding';
import { Budgets } from './budgets';
import { priorityOf } from './options';
import { type Patience, patienceOf } from './patience';
import { Waiters } from './waiters';

const MAX_SIZES = 65_536;

type Start<T> = (
  attempt: () => Promise<Awaited<T>>,
  size: number | undefined,
) => Promise<Awaited<T>>;

/** The calls of one pool that wait for room instead of failing. */
export class Admission {
  readonly waiters: Waiters;
  readonly budgets: Budgets;

  constructor(private readonly allocator: Allocator) {
    this.budgets = new Budgets(allocator);
    this.waiters = new Waiters(allocator, this.budgets);
  }

  async acquire(given: unknown, options: unknown): Promise<DeviceBuffer[]> {
    const { allocator } = this;
    const sizes = sizesOf(given);
    const fields = optionsOf(options, ['timeout', 'signal', 'tag', 'priority', 'stream']);
    const patience = patienceOf(fields);
    const budget = this.budgets.current();
    const { tag = budget?.tag, stream } = fields;
    const request = {
      kind: Kind.Buffers,
      sizes,
      stream: allocator.streamId(stream),
      tag: allocator.tagId(tag),
      priority: priorityOf(fields.priority),
    };
    const { buffers = [] } = await this.waiters.wait(request, patience);
    allocator.requireOpen();
    const acquired = sizes.map((bytes, i) =>
      allocator.adopt(buffers[i] as (typeof buffers)[0], bytes, tag as string | undefined),
    );
    if (budget) for (const buffer of acquired) noteResident(buffer, budget);
    return acquired;
  }

  async admit<T>(size: unknown, fn: (scope: Scope) => T, options: unknown): Promise<Awaited<T>> {
    const sizes = [parseSize(size)];
    requireFunction(fn);
    const fields = optionsOf(options, ['timeout', 'signal', 'tag', 'priority']);
    const patience = patienceOf(fields);
    const tag = this.allocator.tagId(fields.tag);
    const request = { kind: Kind.Budget, sizes, tag, priority: priorityOf(fields.priority) };
    const grant = await this.waiters.wait(request, patience);
    return await this.runWithBudget(grant, patience, fn, fields.tag as string | undefined);
  }

  async measure(fn: (scope: Scope) => unknown): Promise<number> {
    const { allocator, budgets } = this;
    requireFunction(fn);
    const id = native().openMeasure(allocator.id, budgets.current()?.id ?? 0);
    const budget = budgets.inner({ ticket: 0, budget: id });
    try {
      await budgets.enter(budget, () => runInScope(allocator, fn, budget));
      return native().peak(allocator.id, id);
    } finally {
      budgets.release(budget);
    }
  }

  /**
   * For a call that is safe to repeat. If it is refused, it waits for the least that it is now known
   * to need, and is repeated with no other work started beside it. `start` runs each attempt in a
   * budget.
   */
  async repeatWithMore<T>(call: () => T, start: Start<T>): Promise<Awaited<T>> {
    const { budgets } = this;
    const around = budgets.current();
    let refusal: { error: unknown; wanted: number } | undefined;
    const attempt = async (): Promise<Awaited<T>> => {
      const budget = budgets.current();
      try {
        return await call();
      } catch (error) {
        let wanted = budgets.wantedBy(budget);
        if (budget === around && !isOutOfMemory(error)) wanted = 0;
        // What the work around it has drawn stays, and needs no room again.
        else if (budget === around && isOutOfMemory(error) && around?.residents)
          wanted = Math.min(wanted, error.requestedBytes);
        refusal = { error, wanted };
        throw error;
      }
    };
    for (let size: number | undefined; ;) {
      const before = refusal;
      try {
        return await start(attempt, size);
      } catch (error) {
        // The call's own refusal says more than that of the wait.
        if (refusal === before) throw before && isOutOfMemory(error) ? before.error : error;
        if (!refusal?.wanted) throw error;
        size = Math.max(
          refusal.wanted,
          size === undefined ? 0 : size + this.allocator.config.pageSize,
        );
      }
    }
  }

  /** The same, at first in the caller's own budget, and then in one inside it. */
  repeatInPlace<T>(call: () => T, patience: Patience): Promise<Awaited<T>> {
    return this.repeatWithMore(call, async (attempt, size): Promise<Awaited<T>> => {
      if (size === undefined) return await attempt();
      const request = { kind: Kind.Budget, sizes: [size], flags: Flag.Alone };
      return await this.runWithBudget(
        await this.waiters.wait(request, patience),
        patience,
        attempt,
      );
    });
  }

  /** For a store: like `pool.tryAlloc`, but on no budget, and it never blocks the event loop. */
  tryAlloc(
    bytes: number,
    stream: unknown,
    tag: string,
  ): DeviceBuffer | undefined | Promise<DeviceBuffer | undefined> {
    const { allocator } = this;
    const adopt = (buffer: Taken): DeviceBuffer | undefined => {
      allocator.requireOpen();
      return buffer && allocator.adopt(buffer, bytes, tag);
    };
    const taken = native().tryAlloc(
      allocator.id,
      bytes,
      allocator.streamId(stream),
      allocator.tagId(tag),
    );
    return types.isPromise(taken) ? taken.then(adopt) : adopt(taken);
  }

  private async runWithBudget<T>(
    grant: Outcome,
    patience: Patience,
    fn: (scope: Scope) => T,
    tag?: string,
  ): Promise<Awaited<T>> {
    const { allocator, budgets } = this;
    const timeout = patience.byDefault ? undefined : patience.timeout;
    const budget = budgets.inner(grant, tag, timeout);
    try {
      return await budgets.enter(budget, () => runInScope(allocator, fn, budget));
    } finally {
      budgets.release(budget);
    }
  }
}

function sizesOf(sizes: unknown): number[] {
  if (!Array.isArray(sizes)) throw invalidArgument('sizes', 'an array of sizes', sizes);
  const { length } = sizes;
  if (length > MAX_SIZES) {
    const message = `acquire takes at most ${String(MAX_SIZES)} sizes, but got ${String(length)}.`;
    throw makeError('INVALID_ARGUMENT', message);
  }
  return Array.from({ length }, (_, i) => parseSize(sizes[i], `sizes[${String(i)}]`));
}
