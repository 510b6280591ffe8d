// Puts our sessions in the place of onnxruntime-node's native ones.
import type { Pool } from '../../pool/pool';
import { native } from './binding';
import { pools } from './owners';
import type { OnnxPackage } from './package';
import { type NativeSession, type RunArguments, Session } from './session';

interface Binding {
  InferenceSession?: new () => NativeSession;
}

const adapted = new WeakSet<object>();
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

function frontOf(Native: new () => NativeSession): new () => NativeSession {
  return class InferenceSession implements NativeSession {
    readonly #session = new Session(Native);

    loadModel(...args: unknown[]): unknown {
      collected.register(this, this.#session, this);
      return this.#session.load(args);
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

    get inputNames(): unknown {
      return this.#session.native.inputNames;
    }

    get outputNames(): unknown {
      return this.#session.native.outputNames;
    }

    get inputMetadata(): unknown {
      return this.#session.native.inputMetadata;
    }

    get outputMetadata(): unknown {
      return this.#session.native.outputMetadata;
    }
  };
}

/** Makes this thread's later sessions ours. False if the package's addon is out of reach. */
export function adapt(runtime: OnnxPackage): boolean {
  const binding = runtime.binding as Binding | undefined;
  if (!binding?.InferenceSession) return false;
  if (!adapted.has(binding)) binding.InferenceSession = frontOf(binding.InferenceSession);
  adapted.add(binding);
  return true;
}

/** Serves the runtime from the pool. */
export function attach(runtime: OnnxPackage, pool: Pool, tag?: string): void {
  pools.set(pool, native().attach(pool.id, tag, runtime.logSeverity));
  // Without the CUDA provider there is no session to rebuild.
  if (adapt(runtime) || !runtime.hasCudaProvider) native().noteThatThreadRebuilds();
}
