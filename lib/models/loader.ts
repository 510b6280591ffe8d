import { makeError, quoteName, warn } from '../base/errors';
import type { Outcome } from '../pool/admission/binding';
import type { Budget, Residence } from '../pool/allocator';
import { BufferList } from '../pool/buffer-list';
import type { Pool } from '../pool/pool';
import type { Definition } from './options';

export interface Failure {
  error: unknown;
}

const NO_SUCH_BUDGET = 2 ** 31 - 2;

/** Calls a model's `load` and `unload`, and keeps what lies between them. */
export class Loader<Value> {
  /** Only while it is loaded. */
  value: Value | undefined;
  /** The resident buffers in this thread, since the latest load began. */
  residents = new BufferList();
  unloading = false;
  private loaded = false;
  private giveUp: ((error: Error) => void) | undefined;

  constructor(
    private readonly pool: Pool,
    private readonly definition: Definition<Value>,
    private readonly model: Residence,
  ) {}

  /** `again` tells that it ran out of memory, so that more might help. */
  async load({ ticket, budget: id }: Outcome): Promise<(Failure & { again: boolean }) | undefined> {
    const { budgets } = this.pool.admission;
    const residents = (this.residents = new BufferList());
    const budget: Budget = { id, ticket, model: this.model, residents };
    const attempt = (async () => budgets.enter(budget, this.definition.load))();
    try {
      this.value = await this.inTime('load', attempt);
      this.loaded = true;
      budgets.leave(budget);
      return undefined;
    } catch (error) {
      // It may still be running. It no longer holds the model, and is cleared up when it ends.
      budget.model = undefined;
      residents.freeAll();
      const clearUp = (): void => {
        budgets.leave(budget);
        residents.freeAll();
      };
      attempt.then((late) => this.callUnload(late)).then(clearUp, clearUp);
      return { error, again: budgets.wantedBy(budget) > 0 };
    }
  }

  /** The model counts as unloaded even if `unload` fails. */
  async unload(ticket = 0): Promise<Failure | undefined> {
    if (!this.loaded) return undefined;
    const value = this.value as Value;
    this.value = undefined;
    this.loaded = false;
    // Its calls on the model are known by this, which names no budget of the pool.
    const { budgets } = this.pool.admission;
    const own: Budget = { id: NO_SUCH_BUDGET, ticket, model: this.model };
    this.unloading = true;
    try {
      await this.inTime(
        'unload',
        budgets.enter(own, () => this.callUnload(value)),
      );
      return undefined;
    } catch (error) {
      return { error };
    } finally {
      this.unloading = false;
      budgets.leave(own);
      this.residents.freeAll();
    }
  }

  /** Stops waiting for a running `load`. What it gives later is unloaded. */
  abandon(error: Error): void {
    this.giveUp?.(error);
  }

  warnOf({ error }: Failure): void {
    warn(`The unload of the model ${quoteName(this.definition.name)} failed: ${String(error)}`);
  }

  private async callUnload(value: Value): Promise<void> {
    await this.definition.unload?.(value);
  }

  private inTime<T>(step: 'load' | 'unload', work: Promise<T>): Promise<T> {
    const { name, loadTimeoutMs } = this.definition;
    let timer: NodeJS.Timeout | undefined;
    return new Promise<T>((resolve, reject) => {
      if (step === 'load') this.giveUp = reject;
      const expire = (): void => {
        const message =
          `The ${step} of the model ${quoteName(name)} did not end within ${loadTimeoutMs} ms. ` +
          'Raise loadTimeoutMs if it needs longer.';
        reject(makeError('TIMEOUT', message));
      };
      if (loadTimeoutMs > 0) timer = setTimeout(expire, loadTimeoutMs).unref();
      work.then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
    });
  }
}
