import { makeError } from '../../base/errors';
import { formatSize } from '../../base/size';
import { readTotals, type WaitCause } from '../../native/stats';
import type { Allocator } from '../allocator';
import { log } from '../log';
import { Fate, Flag, Kind, native, type Notice, NoticeType, type Outcome } from './binding';
import type { Budgets } from './budgets';
import { FOR_EVER, type Patience, startWait } from './patience';

export interface Request {
  kind: Kind;
  sizes: number[];
  flags?: number;
  /** The model or store that it is for. */
  evictable?: number;
  stream?: number;
  tag?: number;
  priority?: number | undefined;
  /** For a lease: how its model stands. */
  describe?: () => string;
  /** For a use, whose store brings in its tensors. */
  tensors?: {
    /** Takes them, or keeps nothing and gives the bytes that others would have to give up. */
    attempt(): Promise<number | undefined>;
    release(): void;
  };
}

/** A model or a store. */
export interface Evictable {
  onNotice(notice: Notice, outcome: Outcome): void;
  /** It is closed, or its pool is. */
  end(): void;
}

interface Waiter {
  readonly resolve: (outcome: Outcome) => void;
  readonly reject: (reason: unknown) => void;
  readonly request: Request;
  readonly timeout: number;
  /** Set once the request really waits. */
  endWait?: () => void;
  logTimer?: NodeJS.Timeout;
}

const LONG_WAIT_MS = 1000;

const CAUSES: Record<WaitCause, string> = {
  transfer: 'the device to finish a transfer',
  work: 'running work to end',
  buffers: 'buffers to be freed',
  member: 'another member of the group',
  device: 'another program to give up device memory',
};

/** This thread's requests in a pool's queue. The queue itself is native, and shared by workers. */
export class Waiters {
  /** This thread's models and stores, by id. */
  readonly evictables = new Map<number, Evictable>();
  private readonly byTicket = new Map<number, Waiter>();

  constructor(
    private readonly allocator: Allocator,
    private readonly budgets: Budgets,
  ) {}

  wait(request: Request, patience: Patience): Promise<Outcome> {
    const { kind, sizes, flags = 0, evictable = 0, stream = 0, tag = 0, priority = 0 } = request;
    const { timeout, signal } = patience;
    signal?.throwIfAborted();
    const { id } = this.allocator;
    const timed = timeout < Infinity && !patience.byDefault;
    const timing = (timed ? Flag.Timed : 0) | (timeout === 0 ? Flag.Impatient : 0);
    const ticket = native().submit(
      id,
      sizes,
      kind,
      flags | timing,
      evictable,
      stream,
      tag,
      this.budgets.current()?.id ?? 0,
      this.budgets.parent()?.ticket ?? 0,
      priority,
    );
    const budget = kind === Kind.Buffers ? 0 : native().collectAlone(id, ticket);
    if (budget !== 0) return Promise.resolve({ ticket, budget });
    const expire = (): void => {
      native().expire(id, ticket);
      this.collect();
    };
    const abort = (): void => {
      this.withdraw(ticket, Fate.Aborted, signal?.reason);
      this.collect();
    };
    return new Promise((resolve, reject) => {
      const waiter: Waiter = { resolve, reject, request, timeout };
      this.byTicket.set(ticket, waiter);
      this.collect();
      if (!this.byTicket.has(ticket)) return;
      waiter.endWait = startWait(patience, expire, abort);
      if (this.allocator.config.log)
        waiter.logTimer = setTimeout(this.logLongWait, LONG_WAIT_MS, request);
    });
  }

  /** Serves the queue, settles this thread's requests that have ended, and passes on its notices. */
  collect(): void {
    for (const outcome of this.allocator.closed ? [] : native().collect(this.allocator.id)) {
      const { ticket, timedOut, error, notice } = outcome;
      if (notice) {
        if (notice.type === NoticeType.Try) void this.attempt(ticket);
        else this.evictables.get(notice.id)?.onNotice(notice, outcome);
        continue;
      }
      const waiter = this.take(ticket);
      const failure = waiter && timedOut ? timeoutError(waiter, timedOut, error) : error;
      if (failure) {
        log(this.allocator, failure.message);
        waiter?.reject(failure);
      } else {
        waiter?.resolve(outcome);
      }
    }
  }

  /** Has models leave until the pool is within its limit, with `bytes` more free than it has now. */
  async makeRoom(bytes: number, flags = 0): Promise<void> {
    try {
      await this.wait({ kind: Kind.Room, sizes: [bytes], flags }, FOR_EVER);
    } catch (error) {
      if (!this.allocator.closed) throw error;
    }
  }

  /** Whether any request waits for a model or a store. */
  has(evictable: number): boolean {
    return [...this.byTicket.values()].some(({ request }) => request.evictable === evictable);
  }

  /** The leases or uses that wait for a model or a store. Follow it with `collect`. */
  rejectWork(evictable: number, error: unknown): void {
    for (const [ticket, { request }] of this.byTicket) {
      if (request.evictable === evictable && request.kind <= Kind.Use) {
        this.withdraw(ticket, Fate.Failed, error);
      }
    }
  }

  /** The pool has closed. */
  close(): void {
    for (const ticket of this.byTicket.keys()) {
      this.take(ticket)?.reject(makeError('CLOSED', 'The pool was closed during the wait.'));
    }
    for (const evictable of this.evictables.values()) evictable.end();
  }

  private async attempt(ticket: number): Promise<void> {
    const tensors = this.byTicket.get(ticket)?.request.tensors;
    if (!tensors) return;
    try {
      const lack = await tensors.attempt();
      const waits = !this.allocator.closed && native().endTry(this.allocator.id, ticket, lack);
      if (lack === undefined && waits) this.take(ticket)?.resolve({ ticket, budget: 0 });
      else if (lack === undefined) tensors.release();
    } catch (error) {
      this.withdraw(ticket, Fate.Failed, error);
    }
    this.collect();
  }

  /** A request that another thread has just granted is past that, and owns what it got. */
  private withdraw(ticket: number, fate: Fate, reason: unknown): void {
    const { closed, id } = this.allocator;
    if (closed || native().withdraw(id, ticket, fate)) this.take(ticket)?.reject(reason);
  }

  private take(ticket: number): Waiter | undefined {
    const waiter = this.byTicket.get(ticket);
    this.byTicket.delete(ticket);
    waiter?.endWait?.();
    clearTimeout(waiter?.logTimer);
    return waiter;
  }

  private readonly logLongWait = (request: Request): void => {
    const { waitingFor, depth } = readTotals(this.allocator.id).queue;
    const subject = request.describe?.() ?? `A request wants ${sizeText(request)}`;
    const cause = CAUSES[waitingFor ?? 'transfer'];
    log(this.allocator, `${subject}, after 1 s in a queue of ${depth} that waits for ${cause}.`);
  };
}

function sizeText({ sizes }: Request): string {
  return formatSize(sizes.reduce((sum, bytes) => sum + bytes, 0));
}

function timeoutError(
  { request, timeout }: Waiter,
  { waitersAhead, cause }: NonNullable<Outcome['timedOut']>,
  shortage?: Error,
): Error {
  const model = request.describe?.();
  const lack = model ? `${model}, and had no turn` : `No room for ${sizeText(request)}`;
  const place =
    waitersAhead === 0
      ? 'It was first in the queue, and'
      : `It was number ${waitersAhead + 1} in the queue, and the first`;
  const message = `${lack} within ${timeout} ms. ${place} was waiting for ${CAUSES[cause]} (${cause}).`;
  return shortage
    ? makeError('TIMEOUT', `${message}\n${shortage.message}`, { cause: shortage })
    : makeError('TIMEOUT', message);
}
