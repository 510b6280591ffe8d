// One session of the program, and the native session that stands behind it at the moment.
import { isOutOfMemory, makeError } from '../../base/errors';
import type { ModelHandle } from '../../models/handle';
import { useSettingsOf } from '../../models/options';
import { lease, leave, loadingModel, repeatInPlace } from '../hosting/hosting';
import { native } from './binding';
import { saveInputs } from './inputs';
import { type AsOwner, currentOwner, pools } from './owners';
import { type Fields, gpuOf, loadingOnThisThread, usesPool } from './session-options';
import { Source } from './source';

const RUN = useSettingsOf({ retry: true });
const REBUILD = { ...useSettingsOf({ resident: true, size: 0, retry: true }), teaches: false };

interface RunOptions {
  extra?: { disable_synchronize_execution_providers?: unknown };
}

export type RunArguments = [feeds: object, fetches: object, options?: RunOptions];

/** The native class behind onnxruntime-node's sessions. Each call works on the calling thread. */
export interface NativeSession {
  /** Newer versions give the outcome as a promise. */
  loadModel(...args: unknown[]): unknown;
  run(...args: RunArguments): unknown;
  endProfiling(): unknown;
  dispose(): unknown;
}

const messageOf = (error: unknown): string => String((Object(error) as Fields).message);

/** The runtime passes on only the text of an error. */
const isRefusal = (error: unknown): boolean => messageOf(error).includes('ERR_VRAMPOOL_');

/** Our own error for a refusal. The runtime's message stays, since it names the node. */
function translated(error: unknown): unknown {
  const message = messageOf(error);
  const ours = isRefusal(error) ? native().refusalIn(message) : undefined;
  return ours ? Object.assign(ours, { message }) : error;
}

/**
 * CUDA kernels keep state between runs, and a refusal leaves it half updated: a convolution notes
 * the new shape before it allocates, and plans for it afterwards. So a refused CUDA session is
 * spoiled, and its next run replaces it. The CPU provider's kernels keep no such state.
 */
export class Session {
  native: NativeSession;
  /** `native` is loaded and has not been disposed of. */
  open = false;
  private handle: ModelHandle | undefined;
  private gpu: number | undefined;
  /** Only a CUDA session that a pool serves has one, and only until it is released. */
  private origin: { source: Source | Error; asOwner: AsOwner } | undefined;
  private spoiled = false;
  /** Set until the outcome of a rebuild is known. It never rejects. */
  private rebuilding: Promise<unknown> | undefined;
  /** No run has left work on the device. */
  private quiet = true;

  constructor(private readonly Native: new () => NativeSession) {
    this.native = new Native();
  }

  load(given: unknown[]): unknown {
    const args = [...given];
    const options = args.at(-1) as Fields;
    this.gpu = gpuOf(options);
    if (this.gpu !== undefined && usesPool(options)) {
      args[args.length - 1] = loadingOnThisThread(options);
      this.origin = { source: sourceOf(args), asOwner: currentOwner() };
    }
    const handle = [...pools.keys()].map(loadingModel).find(Boolean);
    const succeed = (): void => {
      this.open = true;
      this.handle = handle;
      const { origin } = this;
      if (origin?.source instanceof Source && origin.source.changedDuring(args)) {
        origin.source.close();
        origin.source = new Error('Its files changed while it was being created.');
      }
    };
    const fail = (error: unknown): never => {
      this.forgetOrigin();
      throw translated(error);
    };
    try {
      const result = this.betweenCaptures(() => this.loadInto(this.native, args));
      if (result instanceof Promise) return result.then(succeed, fail);
    } catch (error) {
      fail(error);
    }
    succeed();
    return undefined;
  }

  run(args: RunArguments): Promise<unknown> {
    const run = async (): Promise<unknown> => {
      while (this.spoiled) await (this.rebuilding ?? this.rebuildWithRoom());
      return this.runNow(args);
    };
    if (this.handle) return lease(this.handle, run, RUN);
    const leased = [...pools.keys()].find(({ admission }) => admission.budgets.current()?.model);
    return leased ? repeatInPlace(leased, run) : run();
  }

  endProfiling(): unknown {
    // Disposing of the spoiled session has ended its profile.
    return this.spoiled && !this.open ? undefined : this.native.endProfiling();
  }

  dispose(): void {
    if (this.open) this.close();
    // This throws the runtime's own error for a second release.
    else if (!this.spoiled) this.native.dispose();
    this.spoiled = false;
    this.forgetOrigin();
    if (this.handle) void leave(this.handle);
    this.handle = undefined;
  }

  private runNow(args: RunArguments): unknown {
    const [feeds, fetches, options] = args;
    const finishes = options?.extra?.disable_synchronize_execution_providers === undefined;
    const restoreInputs = saveInputs(feeds, fetches);
    const { quiet } = this;
    this.quiet = false;
    try {
      const result = this.tellPool(() => this.native.run(...args), false, finishes);
      this.quiet = quiet && finishes;
      return result;
    } catch (error) {
      if (isRefusal(error)) {
        this.spoiled = this.origin !== undefined;
        restoreInputs();
      }
      throw translated(error);
    }
  }

  private rebuildWithRoom(): Promise<unknown> {
    const rebuild = (): Promise<unknown> | undefined => {
      // Another run may have got there first, or the session may have been released.
      if (this.rebuilding || !this.spoiled || !this.origin) return undefined;
      const rebuilt = this.rebuild(this.origin.source, this.origin.asOwner);
      this.rebuilding = Promise.allSettled([rebuilt]).then(() => (this.rebuilding = undefined));
      return rebuilt;
    };
    if (!this.handle) return Promise.resolve(rebuild());
    return lease(this.handle, rebuild, REBUILD);
  }

  /** The old weights go and the new ones come in one step, so no other work takes their room. */
  private async rebuild(source: Source | Error, asOwner: AsOwner): Promise<void> {
    const fresh = new this.Native();
    let changed = false;
    try {
      await this.betweenCaptures(() => {
        if (this.open) this.close();
        if (source instanceof Error) throw source;
        const args = source.arguments();
        const outcome = asOwner(() => this.loadInto(fresh, args));
        changed = source.changedDuring(args);
        return outcome;
      });
    } catch (error) {
      const cause = translated(error);
      if (isOutOfMemory(cause)) throw cause;
      const message =
        'A run of this ONNX session was refused memory, after which the CUDA provider may give ' +
        `wrong results, and the session cannot be rebuilt: ${messageOf(cause)}`;
      throw makeError('CLOSED', message, { cause });
    }
    this.native = fresh;
    this.open = this.quiet = true;
    // Without an origin, it was released while the outcome was on its way.
    if (this.origin) this.spoiled = changed;
    else this.close();
  }

  private loadInto(session: NativeSession, args: unknown[]): unknown {
    const outcome = this.tellPool(() => session.loadModel(...args), false, true);
    if (!(outcome instanceof Promise)) return outcome;
    // Its failure shows only now, so the pool is told of a call that may have left work.
    return outcome.catch((error: unknown) => {
      this.tellPool(() => undefined, false, false);
      throw error;
    });
  }

  private close(): void {
    this.betweenCaptures(() => this.tellPool(() => this.native.dispose(), this.quiet, true));
    this.open = false;
  }

  private forgetOrigin(): void {
    if (this.origin?.source instanceof Source) this.origin.source.close();
    this.origin = undefined;
  }

  /** Creating a CUDA session waits for the whole GPU, and so does destroying its cuBLAS handles. */
  private betweenCaptures(call: () => unknown): unknown {
    return this.gpu === undefined ? call() : native().betweenCaptures(this.gpu, call);
  }

  private tellPool(call: () => unknown, quiet: boolean, finishes: boolean): unknown {
    const pool = [...pools.keys()].find(
      ({ device }) => device.backend === 'cuda' && device.ordinal === this.gpu,
    );
    return pool ? native().call(pool.id, quiet, finishes, call) : call();
  }
}

/** A file that cannot be read is for the runtime to report. */
function sourceOf(args: unknown[]): Source | Error {
  try {
    return new Source(args);
  } catch (error) {
    return error as Error;
  }
}
