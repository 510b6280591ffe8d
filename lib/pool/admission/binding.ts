import type { NativeBuffer } from '../../native/buffers';
import { lazyBinding } from '../../native/addon';
import type { WaitCause } from '../../native/stats';

/** As in native/scheduler/request.h, which also says what each flag means. */
export const enum Kind {
  Buffers,
  Budget,
  Lease,
  Use,
  Sleep,
  Unload,
  Room,
}

export const Flag = {
  Resident: 1,
  Streaming: 2,
  Hidden: 4,
  Alone: 8,
  Timed: 16,
  Impatient: 32,
  Ready: 64,
  Learned: 128,
  Preferred: 256,
  IdleOnly: 512,
  Begun: 1024,
} as const;

/** These three are as in native/runtime. */
export const enum NoticeType {
  Load = 1,
  Unload,
  Slept,
  Woke,
  StayedAwake,
  Evict,
  Try,
}

export const enum Fate {
  Aborted = 3,
  Failed = 5,
}

export interface Outcome {
  ticket: number;
  buffers?: NativeBuffer[];
  budget: number;
  error?: Error;
  timedOut?: { waitersAhead: number; cause: WaitCause };
  notice?: Notice;
}

export interface Notice {
  type: NoticeType;
  /** The model or the store. */
  id: number;
  /** The milliseconds that a move took, or the bytes to evict. */
  amount: number;
}

export type Taken = NativeBuffer | undefined;

/** `collect` must follow `submit`, `expire`, `withdraw` and `endTry`, which do not wake the caller. */
interface AdmissionBinding {
  submit(
    pool: number,
    sizes: number[],
    kind: Kind,
    flags: number,
    evictable: number,
    stream: number,
    tag: number,
    within: number,
    parent: number,
    priority: number,
  ): number;
  expire(pool: number, ticket: number): void;
  withdraw(pool: number, ticket: number, fate: Fate): boolean;
  collect(pool: number): Outcome[];
  /** The request's budget, if that grant is all there is to collect. Otherwise 0. */
  collectAlone(pool: number, ticket: number): number;
  /** With `teaches`, a lease's peak counts towards the budget of its model's later leases. */
  release(pool: number, ticket: number, budget: number, teaches: boolean): void;
  /** Outside the queue. It gives a promise unless the buffer is there at once. */
  tryAlloc(pool: number, bytes: number, stream: number, tag: number): Taken | Promise<Taken>;
  holdEventLoop(held: boolean): void;

  defineStore(pool: number): number;
  /** `changed` tells that uses which were refused may fit now. */
  offer(pool: number, store: number, idleBytes: number, cost: number, changed: boolean): void;
  endEviction(pool: number, store: number, freedAny: boolean): void;
  /** Without a `lack` the use runs. False if it has left the queue meanwhile. */
  endTry(pool: number, ticket: number, lack: number | undefined): boolean;
  close(pool: number, evictable: number): void;

  findBudgetsWith(pool: number, find: () => number): void;
  openMeasure(pool: number, within: number): number;
  /** The size that its work has needed so far. */
  peak(pool: number, budget: number): number;
  wanted(pool: number, budget: number): number;
  startMeter(pool: number): number;
  stopMeter(pool: number, meter: number): number;
}

export const native = lazyBinding<AdmissionBinding>('admission');
