import type { Allocator } from '../allocator';
import { makeError } from '../errors';
import { formatSize } from '../size';
import { type Demand, native, type Outcome } from './binding';
import { type Patience, watchSignal } from './patience';

interface Waiter {
  readonly demand: Demand;
  readonly patience: Patience;
  readonly resolve: (outcome: Outcome) => void;
  readonly reject: (reason: unknown) => void;
  /** Set once the request really waits. */
  stopWaiting?: () => void;
}

/** Over all pools: while there is one, a free on another thread must find this thread running. */
let waitingInThread = 0;

/** This thread's requests in a pool's queue. The queue itself is native, and shared by workers. */
export class Waiters {
  private readonly byTicket = new Map<number, Waiter>();

  constructor(private readonly allocator: Allocator) {}

  wait(demand: Demand, patience: Patience): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      patience.signal?.throwIfAborted();
      const ticket = native().submit(this.allocator.id, demand);
      const waiter = { demand, patience, resolve, reject };
      this.byTicket.set(ticket, waiter);
      if (patience.timeout === 0) native().expire(this.allocator.id, ticket);
      this.collect();
      if (this.byTicket.has(ticket)) this.startWaiting(ticket, waiter);
    });
  }

  /** Serves the queue, and settles this thread's requests that have ended. */
  collect(): void {
    if (this.allocator.closed) return;
    for (const outcome of native().collect(this.allocator.id)) {
      const waiter = this.take(outcome.ticket);
      if (outcome.timedOut) waiter?.reject(timeoutError(waiter, outcome));
      else if (outcome.error) waiter?.reject(outcome.error);
      else waiter?.resolve(outcome);
    }
  }

  rejectAllAsClosed(): void {
    for (const ticket of this.byTicket.keys()) {
      this.take(ticket)?.reject(makeError('CLOSED', 'The pool was closed during the wait.'));
    }
  }

  private startWaiting(ticket: number, waiter: Waiter): void {
    const { timeout, signal } = waiter.patience;
    const expire = (): void => {
      native().expire(this.allocator.id, ticket);
      this.collect();
    };
    // A request that another thread has just granted is past aborting, and owns what it got.
    const abort = (): void => {
      if (native().abort(this.allocator.id, ticket)) this.take(ticket)?.reject(signal?.reason);
      this.collect();
    };
    const timer = timeout < Infinity ? setTimeout(expire, timeout) : undefined;
    const unwatch = signal && watchSignal(signal, abort);
    if (waitingInThread++ === 0) native().holdEventLoop(true);
    waiter.stopWaiting = () => {
      clearTimeout(timer);
      unwatch?.();
      if (--waitingInThread === 0) native().holdEventLoop(false);
    };
  }

  private take(ticket: number): Waiter | undefined {
    const waiter = this.byTicket.get(ticket);
    this.byTicket.delete(ticket);
    waiter?.stopWaiting?.();
    return waiter;
  }
}

function timeoutError({ demand, patience }: Waiter, { error, waitersAhead }: Outcome): Error {
  const wanted = formatSize(demand.sizes.reduce((sum, bytes) => sum + bytes, 0));
  const place =
    waitersAhead === 0
      ? 'It was first in the queue, and did not fit'
      : `It was number ${String(waitersAhead + 1)} in the queue, and the first did not fit`;
  return makeError(
    'TIMEOUT',
    `No room for ${wanted} within ${String(patience.timeout)} ms. ${place}:\n${error?.message ?? ''}`,
    { cause: error },
  );
}
