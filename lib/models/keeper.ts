import { channel } from 'node:diagnostics_channel';
import { makeError, quoteName, warn } from '../base/errors';
import type { ModelState } from '../native/stats';
import {
  EventKind,
  type ModelEvent,
  native as admission,
  type Outcome,
  Want,
} from '../pool/admission/binding';
import { FOR_EVER } from '../pool/admission/patience';
import type { Budget, Residence } from '../pool/allocator';
import type { Pool } from '../pool/pool';
import { native } from './binding';
import { type Failure, Loader } from './loader';
import type { Definition, UseSettings } from './options';

const modelChannel = channel('vrampool:model');

/** Longer than a generating loop takes between two tokens. */
const LINGER_MS = 20;

/** A model's link to the pool's queue: it asks for leases, and does what the queue asks in turn. */
export class Keeper<Value> implements Residence {
  readonly id: number;
  private shownName: string;
  private readonly isCopy: boolean;
  private readonly loader: Loader<Value>;
  private readonly idleTimer: NodeJS.Timeout | undefined;
  private readonly stopWatchingPool: () => void;
  private readonly warned = new Set<string>();
  private closes = 0;
  private closed = false;
  private leases = 0;
  private errands = 0;
  private unloadFailure: Failure | undefined;
  private endLinger: (() => void) | undefined;

  constructor(
    readonly pool: Pool,
    definition: Definition<Value>,
  ) {
    const { name, copyOf, limit, pinned, unload, idleMs } = definition;
    this.shownName = name;
    this.isCopy = copyOf !== undefined;
    this.id = native().define(pool.id, name, limit, pinned, unload !== undefined, copyOf ?? '');
    this.loader = new Loader(pool, definition, this);
    pool.admission.waiters.models.set(this.id, (event, budget, error) => {
      this.handle(event, budget, error);
    });
    this.stopWatchingPool = pool.onClose(() => {
      this.end();
    });
    if (idleMs > 0) {
      this.idleTimer = setTimeout(() => {
        this.leaveIfIdle();
      }, idleMs).unref();
    }
  }

  /** Whether a copy shows its number depends on the models of all threads, so the pool decides. */
  get name(): string {
    if (this.isCopy && !this.closed && !this.pool.closed) {
      this.shownName = native().name(this.pool.id, this.id);
    }
    return this.shownName;
  }

  get state(): ModelState {
    return this.closed ? 'closed' : native().state(this.pool.id, this.id);
  }

  /** During a lease. */
  get value(): Value {
    return this.loader.value as Value;
  }

  lease(settings: UseSettings, retrying: boolean): Promise<Outcome> {
    this.requireNotUnloading();
    // Running leases may go on using the model while it closes.
    if (this.closed || (this.closing && !this.heldByCaller())) throw this.closedError();
    const demand = {
      sizes: settings.size === undefined ? [] : [settings.size],
      want: settings.resident ? Want.ResidentLease : Want.Lease,
      model: this.id,
      retrying,
      describe: this.describe,
    };
    const granted = this.pool.admission.waiters.wait(demand, settings);
    this.endLinger?.();
    return granted;
  }

  budgetOf(id: number, resident: boolean): Budget {
    this.leases++;
    const outer = this.pool.admission.budgets.current();
    const residents = resident ? this.loader.residents : undefined;
    return { id, outer, tag: outer?.tag, model: this, residents };
  }

  release(budget: Budget): void {
    this.pool.admission.budgets.release(budget, this.id);
    if (--this.leases === 0) this.idleTimer?.refresh();
  }

  /**
   * Keeps it on the device until its next lease is asked for, or for a moment. Otherwise two models
   * that generate would swap at every token.
   */
  linger(): void {
    if (this.endLinger || this.closing || this.closed) return;
    const id = native().holdIfContended(this.pool.id, this.id);
    if (id === 0) return;
    this.endLinger = () => {
      clearTimeout(timer);
      this.endLinger = undefined;
      if (!this.pool.closed) admission().releaseBudget(this.pool.id, id, this.id);
    };
    const timer = setTimeout(this.endLinger, LINGER_MS);
  }

  heldByCaller(): boolean {
    for (let budget = this.pool.admission.budgets.current(); budget; budget = budget.outer) {
      if (budget.id !== 0 && budget.model === this) return true;
    }
    return false;
  }

  async leave(want: Want.Sleep | Want.Unload): Promise<void> {
    if (this.closed) throw this.closedError();
    this.requireNotUnloading();
    this.endLinger?.();
    this.errands++;
    try {
      await this.pool.admission.waiters.wait({ sizes: [], want, model: this.id }, FOR_EVER);
    } finally {
      this.errands--;
    }
    const failure = this.unloadFailure;
    this.unloadFailure = undefined;
    if (failure) throw failure.error;
  }

  /** Each call waits in the queue for itself, since that judges a wait by the work it comes from. */
  async close(): Promise<void> {
    if (this.closed) return;
    this.closes++;
    this.pool.admission.waiters.rejectLeases(this.id, this.closedError());
    this.loader.abandon(this.closedError());
    try {
      await this.leave(Want.Unload);
    } catch (error) {
      if (this.state !== 'closed') throw error;
    } finally {
      // It stays open only if the wait for its leases could never have ended.
      this.closes--;
      if (this.state === 'unloaded') {
        this.pool.admission.waiters.rejectLeases(this.id, this.closedError());
        native().close(this.pool.id, this.id);
        this.end();
      }
    }
  }

  private get closing(): boolean {
    return this.closes > 0;
  }

  private readonly describe = (): string => `The model ${quoteName(this.name)} is ${this.state}`;

  requireNotUnloading(): void {
    if (!this.loader.unloading || !this.heldByCaller()) return;
    const message = `The model ${quoteName(this.name)} cannot be used inside its own unload.`;
    throw makeError('INVALID_ARGUMENT', message);
  }

  private closedError(): Error {
    return makeError('CLOSED', `The model ${quoteName(this.name)} is closed.`);
  }

  private end(): void {
    this.closed = true;
    clearTimeout(this.idleTimer);
    this.stopWatchingPool();
    this.pool.admission.waiters.models.delete(this.id);
    this.loader.abandon(this.closedError());
    void this.loader.unload().then((failure) => {
      // A closed pool has taken its buffers back, so freeing them fails.
      if (failure && !this.pool.closed) this.loader.warnOf(failure);
    });
    this.publish('close', 0);
  }

  private handle({ kind, milliseconds }: ModelEvent, budget: number, error?: Error): void {
    if (kind === EventKind.Load) {
      void this.load(budget);
    } else if (kind === EventKind.Unload) {
      if (error) this.warnOnce(`is unloaded instead of put to sleep. ${error.message}`);
      void this.unload();
    } else if (kind === EventKind.StayedAwake) {
      this.warnOnce(`could not leave the device. ${error?.message ?? ''}`);
    } else {
      this.publish(kind === EventKind.Slept ? 'sleep' : 'wake', milliseconds);
    }
  }

  private async load(id: number): Promise<void> {
    // The event may come inside any call on the pool.
    await Promise.resolve();
    const began = performance.now();
    const failure = this.closing
      ? { error: this.closedError(), again: false }
      : await this.loader.load(id);
    if (this.closed) return;
    const { waiters } = this.pool.admission;
    if (failure && !failure.again) waiters.rejectLeases(this.id, failure.error);
    native().endLoad(this.pool.id, this.id, !failure);
    if (!failure) this.publish('load', performance.now() - began);
    waiters.collect();
  }

  private async unload(): Promise<void> {
    await Promise.resolve();
    const began = performance.now();
    const failure = await this.loader.unload();
    if (this.errands > 0) this.unloadFailure = failure;
    else if (failure) this.loader.warnOf(failure);
    if (this.closed) return;
    native().endUnload(this.pool.id, this.id);
    this.publish('unload', performance.now() - began);
    this.pool.admission.waiters.collect();
  }

  private leaveIfIdle(): void {
    if (this.leases > 0 || this.closing || this.state !== 'awake') return;
    this.pool.admission.budgets
      .outside(() => this.leave(Want.Sleep))
      .catch((error: unknown) => {
        if (!this.closed) this.warnOnce(`could not leave the device. ${(error as Error).message}`);
      });
  }

  private publish(event: string, durationMs: number): void {
    if (event === 'load' || event === 'wake') this.idleTimer?.refresh();
    modelChannel.publish({ pool: this.pool, model: this.name, event, durationMs });
  }

  private warnOnce(text: string): void {
    if (!this.warned.has(text)) warn(`The model ${quoteName(this.name)} ${text}`);
    this.warned.add(text);
  }
}
