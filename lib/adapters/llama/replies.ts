// node-llama-cpp's chats and completions know a reply's signal, but do not pass it on to their
// sequence, which is where a call waits for its model.
import { AsyncLocalStorage } from 'node:async_hooks';
import { warnOnce } from '../hosting/bypass';
import type { Llama, LlamaContext, Replier } from './types';

export interface Reply {
  readonly context: LlamaContext | undefined;
  signal: AbortSignal | undefined;
  /** An abort ends the reply with the text that it has, and not with an error. */
  readonly stopsOnAbort: boolean;
  /** Shared with the replies inside it, of which each function call starts one. */
  readonly progress: { begun: boolean };
  /** It was given a last token, to end it during a wait. */
  stopped?: boolean;
}

interface Options {
  signal?: unknown;
  stopOnAbortSignal?: boolean;
}

type Method = (this: Replier, ...args: unknown[]) => Promise<{ metadata?: object } | undefined>;

/** By class, the methods that take a signal, each with the place of its options. */
const METHODS: Record<string, Record<string, number>> = {
  LlamaChatSession: { promptWithMeta: 1 },
  LlamaChat: { generateResponse: 1, loadChatAndCompleteUserMessage: 1, generateDecisions: 2 },
  LlamaCompletion: { generateCompletionWithMeta: 1, generateInfillCompletionWithMeta: 2 },
  LlamaDecisionContext: { warmup: 0, decideWithMeta: 2 },
};

const replies = new AsyncLocalStorage<Reply>();
let running = 0;
const adapted = new WeakMap<object, Promise<void>>();

/** The reply that the running code works on in this context. A draft model has another context. */
export function replyIn(context: LlamaContext | undefined): Reply | undefined {
  const reply = replies.getStore();
  return reply?.context === context ? reply : undefined;
}

function asReply(method: Method, place: number): Method {
  return async function (...args) {
    const { signal, stopOnAbortSignal = false } = Object(args[place]) as Options;
    const context = this._llamaContext ?? (this._chat ?? this)._sequence?.context;
    const reply: Reply = {
      context,
      signal: signal instanceof AbortSignal ? signal : undefined,
      stopsOnAbort: stopOnAbortSignal,
      progress: replyIn(context)?.progress ?? { begun: false },
    };
    running++;
    try {
      const result = await replies.run(reply, () => method.apply(this, args));
      if (reply.stopped && result) result.metadata = { ...result.metadata, stopReason: 'abort' };
      return result;
    } finally {
      // What it has left running, such as a checkpoint, has nobody to take an error.
      reply.signal = undefined;
      // Following async context slows every promise in the thread.
      if (--running === 0) replies.disable();
    }
  };
}

/** The URL of the file that defines its class. Only a stack tells which copy of the package that is. */
function sourceOf(llama: Llama): string | undefined {
  let file: string | undefined;
  const probe = {
    get _disposed(): boolean {
      const format = Object.getOwnPropertyDescriptor(Error, 'prepareStackTrace');
      Error.prepareStackTrace = (_, calls) => calls[1]?.getFileName();
      file = new Error().stack;
      if (format) Object.defineProperty(Error, 'prepareStackTrace', format);
      else Reflect.deleteProperty(Error, 'prepareStackTrace');
      return false;
    },
  };
  llama._ensureNotDisposed?.call(probe);
  return file;
}

async function adaptPackage(llama: Llama): Promise<void> {
  const source = sourceOf(llama);
  if (!source?.endsWith('/dist/bindings/Llama.js')) {
    warnOnce("node-llama-cpp's modules were bundled, so a chat's signal does not end its wait.");
    return;
  }
  type Exports = Record<string, { prototype: Record<string, Method | undefined> } | undefined>;
  const classes = (await import(new URL('../index.js', source).href)) as Exports;
  for (const [name, methods] of Object.entries(METHODS)) {
    const prototype = classes[name]?.prototype ?? {};
    for (const [key, place] of Object.entries(methods)) {
      const method = prototype[key];
      if (method) prototype[key] = asReply(method, place);
    }
  }
}

/** Adapts the classes of the package that `llama` is from, once. */
export function followReplies(llama: Llama): Promise<void> {
  const done = adapted.get(llama.constructor) ?? adaptPackage(llama);
  adapted.set(llama.constructor, done);
  return done;
}
