import { channel } from 'node:diagnostics_channel';
import { makeError, quoteName, warn } from '../base/errors';
import { watchSwapping } from '../inspect/swapping';
import type { ModelState } from '../native/stats';
import {
  Flag,
  Kind,
  native as admission,
  type Notice,
  NoticeType,
  type Outcome,
} from '../pool/admission/binding';
import { FOR_EVER } from '../pool/admission/patience';
import type { Evictable } from '../pool/admission/waiters';
import type { Budget, Residence } from '../pool/allocator';
import { log } from '../pool/log';
import type { Pool } from '../pool/pool';
import { native } from './binding';
import { type Failure, Loader } from './loader';
import { noteNames } from './named';
import type { Definition, UseSettings } from './options';

const modelChannel = channel('vrampool:model');

/** A model's link to the pool's queue: it asks for leases, and does what the queue asks in turn. */
export class ModelHandle<Value = unknown> implements Residence, Evictable {
  readonly id: number;
  private shownName: string;
  private readonly isCopy: boolean;
  private readonly priority: number;
  private readonly loader: Loader<Value>;
  private readonly idleTimer: NodeJS.Timeout | undefined;
  private readonly warned = new Set<string>();
  private closes = 0;
  private closed = false;
  private leases = 0;
  private commands = 0;
  private unloadFailure: Failure | undefined;

  constructor(
    readonly pool: Pool,
    definition: Definition<Value>,
  ) {
    const { name, copyOf, limit, pinned, priority, unload, idleMs } = definition;
    this.shownName = name;
    this.isCopy = copyOf !== undefined;
    this.priority = priority;
    this.id = native().define(pool.id, name, limit, pinned, unload !== undefined, priority, copyOf);
    this.loader = new Loader(pool, definition, this);
    pool.admission.waiters.evictables.set(this.id, this);
    if (idleMs > 0) this.idleTimer = setTimeout(() => this.leaveIfIdle(), idleMs).unref();
    noteNames(pool, [name, copyOf ?? name]);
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

  lease(settings: UseSettings): Promise<Outcome> {
    const { size, flags, priority = this.priority } = settings;
    this.requireNotUnloading();
    if (this.closed || (this.closing && !this.servesRunningLease(flags))) throw this.closedError();
    const request = {
      kind: Kind.Lease,
      sizes: size === undefined ? [] : [size],
      flags: size === undefined ? flags | Flag.Learned : flags,
      evictable: this.id,
      priority,
      describe: this.describe,
    };
    return this.pool.admission.waiters.wait(request, settings);
  }

  budgetOf({ ticket, budget: id }: Outcome, { flags }: UseSettings): Budget {
    this.leases++;
    const outer = this.pool.admission.budgets.innermost();
    const residents = flags & Flag.Resident ? this.loader.residents : undefined;
    return { id, ticket, outer, tag: outer?.tag, model: this, residents };
  }

  release(budget: Budget, teaches: boolean): void {
    this.pool.admission.budgets.release(budget, teaches);
    if (--this.leases === 0) this.idleTimer?.refresh();
  }

  heldByCaller(): boolean {
    for (let budget = this.pool.admission.budgets.current(); budget; budget = budget.outer) {
      if (budget.id !== 0 && budget.model === this) return true;
    }
    return false;
  }

  async leave(kind: Kind.Sleep | Kind.Unload): Promise<void> {
    if (this.closed) throw this.closedError();
    this.requireNotUnloading();
    this.commands++;
    try {
      await this.pool.admission.waiters.wait({ kind, sizes: [], evictable: this.id }, FOR_EVER);
    } finally {
      this.commands--;
    }
    const failure = this.unloadFailure;
    this.unloadFailure = undefined;
    if (failure) throw failure.error;
  }

  /** Each call waits in the queue for itself, since that judges a wait by the work it comes from. */
  async close(): Promise<void> {
    if (this.closed) return;
    this.closes++;
    this.pool.admission.waiters.rejectWork(this.id, this.closedError());
    this.loader.abandon(this.closedError());
    try {
      await this.leave(Kind.Unload);
    } catch (error) {
      if (this.state !== 'closed') throw error;
    } finally {
      // It stays open only if the wait for its leases could never have ended.
      this.closes--;
      if (this.state === 'unloaded') {
        this.pool.admission.waiters.rejectWork(this.id, this.closedError());
        admission().close(this.pool.id, this.id);
        this.end();
      }
    }
  }

  private get closing(): boolean {
    return this.closes > 0;
  }

  /** Running leases may go on using the model while it closes. */
  private servesRunningLease(flags: number): boolean {
    return flags & Flag.Hidden ? this.leases > 0 : this.heldByCaller();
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

  end(): void {
    this.closed = true;
    clearTimeout(this.idleTimer);
    this.pool.admission.waiters.evictables.delete(this.id);
    this.loader.abandon(this.closedError());
    void this.loader.unload().then((failure) => {
      // A closed pool has taken its buffers back, so freeing them fails.
      if (failure && !this.pool.closed) this.loader.warnOf(failure);
    });
    this.publish('close', 0);
  }

  onNotice({ type, amount }: Notice, outcome: Outcome): void {
    const why = outcome.error?.message;
    if (type === NoticeType.Load) {
      void this.load(outcome);
    } else if (type === NoticeType.Unload) {
      if (why) this.warnOnce(`is unloaded instead of put to sleep. ${why}`);
      void this.unload(outcome.ticket);
    } else if (type !== NoticeType.StayedAwake) {
      this.publish(type === NoticeType.Slept ? 'sleep' : 'wake', amount);
    } else if (this.commands === 0) {
      this.warnOnce(`could not leave the device. ${why ?? ''}`);
    }
  }

  private async load(grant: Outcome): Promise<void> {
    // The notice may come inside any call on the pool.
    await Promise.resolve();
    const began = performance.now();
    const failure = this.closing
      ? { error: this.closedError(), again: false }
      : await this.loader.load(grant);
    if (this.closed) return;
    const { waiters } = this.pool.admission;
    if (failure && !failure.again) waiters.rejectWork(this.id, failure.error);
    native().endLoad(this.pool.id, this.id, !failure);
    if (!failure) this.publish('load', performance.now() - began);
    waiters.collect();
  }

  private async unload(ticket: number): Promise<void> {
    await Promise.resolve();
    const began = performance.now();
    const failure = await this.loader.unload(ticket);
    if (this.commands > 0) this.unloadFailure = failure;
    else if (failure) this.loader.warnOf(failure);
    if (this.closed) return;
    native().endUnload(this.pool.id, this.id);
    this.publish('unload', performance.now() - began);
    this.pool.admission.waiters.collect();
  }

  private leaveIfIdle(): void {
    // A model that is asleep may have given up only some of its pages.
    if (this.leases > 0 || this.closing || !['awake', 'asleep'].includes(this.state)) return;
    if (this.pool.admission.waiters.has(this.id)) return void this.idleTimer?.refresh();
    this.pool.admission.budgets
      .outside(() => this.leave(Kind.Sleep))
      .catch((error: unknown) => {
        if (!this.closed) this.warnOnce(`could not leave the device. ${(error as Error).message}`);
      });
  }

  private publish(event: string, durationMs: number): void {
    if (event === 'load' || event === 'wake') this.idleTimer?.refresh();
    if (event !== 'close') {
      log(this.pool, `The ${event} of ${quoteName(this.name)} took ${Math.round(durationMs)} ms.`);
    }
    watchSwapping(this.pool, this.name, event, durationMs);
    modelChannel.publish({ pool: this.pool, model: this.name, event, durationMs });
  }

  private warnOnce(text: string): void {
    if (!this.warned.has(text)) warn(`The model ${quoteName(this.name)} ${text}`);
    this.warned.add(text);
  }
}
