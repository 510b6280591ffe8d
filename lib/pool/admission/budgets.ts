import { AsyncLocalStorage } from 'node:async_hooks';
import type { Allocator, Budget } from '../allocator';
import { native, type Outcome } from './binding';

/** Knows which of a pool's budgets the running code works for, and tells native runtimes too. */
export class Budgets {
  private readonly context = new AsyncLocalStorage<Budget | undefined>();
  private open = 0;
  private stopping = false;

  constructor(private readonly allocator: Allocator) {
    native().findBudgetsWith(allocator.id, () => this.current()?.id ?? 0);
  }

  /** The innermost work that has a budget. Code that outlives its work falls back on the next. */
  readonly current = (): Budget | undefined => {
    let budget = this.open === 0 ? undefined : this.context.getStore();
    while (budget?.id === 0) budget = budget.outer;
    return budget;
  };

  /** The innermost work that the scheduler knows, and that would wait for a request made now. */
  parent(): Budget | undefined {
    let work = this.open === 0 ? undefined : this.context.getStore();
    while (work?.ticket === 0) work = work.outer;
    return work;
  }

  /** The work in which a new one begins. */
  innermost(): Budget | undefined {
    let work = this.open === 0 ? undefined : this.context.getStore();
    while (work?.id === 0 && work.ticket === 0) work = work.outer;
    return work;
  }

  /** For work that is no lease. It belongs to the model that it is inside. */
  inner({ ticket, budget: id }: Outcome, tag?: string, timeout?: number): Budget {
    const outer = this.innermost();
    const { model, residents } = this.current() ?? {};
    return { id, ticket, outer, tag: tag ?? outer?.tag, timeout, model, residents };
  }

  /** Runs `fn`, and all that it starts, for the budget. Follow with `leave` or `release`. */
  enter<T, Args extends unknown[]>(budget: Budget, fn: (...args: Args) => T, ...args: Args): T {
    if (this.open++ === 0) this.allocator.followBudgets(this.current);
    return this.context.run(budget, fn, ...args);
  }

  /** A larger size, without which a request that was refused cannot fit, or 0. */
  wantedBy(budget: Budget | undefined): number {
    return budget && !this.allocator.closed ? native().wanted(this.allocator.id, budget.id) : 0;
  }

  outside<T>(fn: () => T): T {
    return this.open === 0 ? fn() : this.context.run(undefined, fn);
  }

  release(budget: Budget, teaches = false): void {
    const { closed, id } = this.allocator;
    if (!closed) native().release(id, budget.ticket, budget.id, teaches);
    this.leave(budget);
  }

  leave(budget: Budget): void {
    budget.id = budget.ticket = 0;
    if (--this.open > 0) return;
    this.allocator.followBudgets(undefined);
    if (!this.stopping) setImmediate(this.stopIfUnused).unref();
    this.stopping = true;
  }

  // Following async context slows every promise in the thread, but starting and stopping costs more
  // than a grant. So it stops at the end of a turn that leaves no budget open.
  private readonly stopIfUnused = (): void => {
    this.stopping = false;
    if (this.open === 0) this.context.disable();
  };
}
