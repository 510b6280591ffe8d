// Puts our sessions in the place of onnxruntime-node's native ones.
import { log } from '../../pool/log';
import type { Pool } from '../../pool/pool';
import { versionAround, warnOfPinning } from '../hosting/bypass';
import { loadingModel } from '../hosting/hosting';
import { judge, membersOf, type Verdict } from '../hosting/shape';
import { native } from './binding';
import { pools } from './owners';
import type { OnnxPackage } from './package';
import { type NativeSession, type RunArguments, Session } from './session';

interface Binding {
  InferenceSession?: new () => NativeSession;
}

const adapted = new WeakSet<object>();
/** Each is from before the binding was adapted. */
const verdicts = new Map<string, Verdict>();
/** The program may drop a session while a run of it waits for room. */
const running = new Map<Promise<unknown>, object>();

// The runtime's own finalizer would destroy the session in the middle of a capture.
const collected = new FinalizationRegistry<Session>((session) => {
  try {
    session.dispose();
  } catch {
    if (session.open) collected.register({}, session);
  }
});

/** Makes what `load` allocates plain buffers, if it would belong to a model that may sleep. */
function awake(load: () => unknown): unknown {
  const pool = [...pools.keys()].find((one) => {
    const handle = loadingModel(one);
    return handle && !one.stats().models[handle.name]?.pinned;
  });
  return pool ? pool.admission.budgets.outside(load) : load();
}

function frontOf(Native: new () => NativeSession, pinned: boolean): new () => NativeSession {
  return class InferenceSession implements NativeSession {
    readonly #session = new Session(Native);

    // The metadata, and whatever a newer release adds, come straight from the native session.
    static {
      for (const name of Object.getOwnPropertyNames(Native.prototype)) {
        if (name in this.prototype) continue;
        Object.defineProperty(this.prototype, name, {
          get(this: InferenceSession): unknown {
            const { native } = this.#session;
            const value: unknown = Reflect.get(native, name);
            return typeof value === 'function' ? value.bind(native) : value;
          },
        });
      }
    }

    loadModel(...args: unknown[]): unknown {
      collected.register(this, this.#session, this);
      const load = (): unknown => this.#session.load(args);
      return pinned ? awake(load) : load();
    }

    // The caller resolves a promise with the result, so that may be one too.
    run(...args: RunArguments): unknown {
      const result = this.#session.run(args).finally(() => running.delete(result));
      running.set(result, this);
      return result;
    }

    dispose(): void {
      this.#session.dispose();
      collected.unregister(this);
    }

    endProfiling(): unknown {
      return this.#session.endProfiling();
    }
  };
}

export function verdictOn({ binary, binding }: OnnxPackage): Verdict {
  const verdict =
    verdicts.get(binary) ??
    judge('onnxruntime-node', versionAround(binary), binding ? membersOf(binding) : undefined);
  if (binding) verdicts.set(binary, verdict);
  return verdict;
}

/** Makes this thread's later sessions ours. False if the package's addon is out of reach. */
export function adapt(runtime: OnnxPackage): boolean {
  const binding = runtime.binding as Binding | undefined;
  if (!binding?.InferenceSession) return false;
  const pinned = verdictOn(runtime).whyPinned !== undefined;
  if (!adapted.has(binding)) binding.InferenceSession = frontOf(binding.InferenceSession, pinned);
  adapted.add(binding);
  return true;
}

/** Serves the runtime from the pool. */
export function attach(runtime: OnnxPackage, pool: Pool, tag?: string): void {
  const first = !pools.has(pool);
  pools.set(pool, native().attach(pool.id, tag, runtime.logSeverity));
  if (first)
    log(pool, `Serving ONNX Runtime ${versionAround(runtime.binary)} on ${pool.device.name}.`);
  const { whyPinned } = verdictOn(runtime);
  if (whyPinned) warnOfPinning('ONNX Runtime', whyPinned);
  // Without the CUDA provider there is no session to rebuild.
  if (adapt(runtime) || !runtime.hasCudaProvider) native().noteThatThreadRebuilds();
}
