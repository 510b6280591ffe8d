// What the adapter uses of node-llama-cpp. The members with an underscore are not public.
// Those that are optional are missing from some releases.

export interface MemoryState {
  total: number;
  free: number;
  unifiedSize: number;
}

export interface Orchestrator {
  padding?: number;
  getMemoryState(): Promise<MemoryState>;
  _getMemoryState: () => MemoryState | Promise<MemoryState>;
  /** Called with the estimate for a model or a context, just before that is made. */
  reserveMemory: (bytes: number) => unknown;
}

/** Each model or context takes a disposal handle, without whose end its owner's `dispose` waits. */
export interface DisposeGuard {
  createPreventDisposalHandle: (...args: unknown[]) => { dispose(): void };
}

export interface Allocating {
  init(...args: unknown[]): Promise<boolean>;
  dispose(): Promise<void> | undefined;
  getMemoryBreakdown?(): { cpuRam: number; gpuVram: number };
}

export interface AddonModel extends Allocating {
  abortActiveModelLoad(): void;
  loadLora(lora: unknown): Promise<void>;
}

export interface AddonContext extends Allocating {
  disposeSequence(sequence: number): void;
  removeTokenCellsFromSequence(sequence: number, start: number, end: number): boolean;
  getSequenceKvCacheMinPosition(sequence: number): number;
  decodeBatch(): Promise<void>;
  saveSequenceStateToFile(...args: unknown[]): Promise<unknown>;
  loadSequenceStateFromFile(...args: unknown[]): Promise<unknown>;
  restoreCheckpoint(...args: unknown[]): Promise<unknown>;
  copySequenceStateFromOtherSequence(...args: unknown[]): Promise<unknown>;
}

export interface Bindings {
  getGpuDeviceInfo(): { deviceNames: string[] };
  AddonModel: new (
    path: string,
    params: { noAlloc?: boolean; vocabOnly?: boolean; gpuLayers?: number },
  ) => AddonModel;
  AddonContext: new (model: AddonModel, params: unknown) => AddonContext;
  AddonContextSequenceCheckpoint?: new () => {
    init(context: AddonContext, sequence: number): Promise<void>;
  };
}

export interface Checked {
  ignoreMemorySafetyChecks?: boolean;
}

export interface LoadOptions extends Checked {
  modelPath?: unknown;
  useMmap?: unknown;
  vocabOnly?: boolean;
  loadSignal?: unknown;
}

export interface ContextOptions extends Checked {
  createSignal?: unknown;
  lora?: string | { adapters: { filePath: string }[] };
}

export interface Disposing {
  readonly disposed: boolean;
  /** Fires as the disposal begins. */
  readonly onDispose: { createListener(listener: () => void): unknown };
  _ensureNotDisposed(): void;
}

export interface Sequence extends Disposing {
  readonly context: LlamaContext;
  readonly tokenMeter: unknown;
  readonly tokenPredictor?: { readonly draftSequence?: Sequence };
  readonly _sequenceId: number;
  readonly _checkpoints?: { clearAllCheckpoints(): void };
  _contextTokens: number[];
  _nextTokenIndex: number;
  _loadedTokenPredictions: unknown[];
  _decodeTokens: (
    tokens: unknown,
    logits: unknown[],
    priority: unknown,
    meter: unknown,
    shift: unknown,
    mapper: unknown,
    afterBatch?: (length: number) => unknown,
  ) => Promise<unknown>;
  _eraseContextTokenRanges: (...args: unknown[]) => Promise<void>;
  _copyStateFromOtherSequence?: (source: Sequence, end: number) => Promise<boolean>;
  evaluateWithMetadata: (...args: unknown[]) => AsyncIterator<{ token: number }, unknown, unknown>;
  evaluateWithoutGeneratingNewTokens: (...args: unknown[]) => Promise<unknown>;
  saveStateToFile: (...args: unknown[]) => Promise<unknown>;
  loadStateFromFile: (...args: unknown[]) => Promise<void>;
}

export interface LlamaContext extends Disposing {
  /** `clearLater` is of our subclass. */
  readonly _ctx: AddonContext & { clearLater(sequence: number): void };
  readonly model: LlamaModel;
  readonly _embeddings?: boolean;
  dispose: () => Promise<void>;
  getSequence: (...args: unknown[]) => Sequence;
  _decodeTokens(batch: object, mapper: () => null): Promise<unknown>;
}

/** A chat session, a chat, a completion or a decision context. */
export interface Replier {
  readonly _chat?: Replier | null;
  readonly _sequence?: Sequence | null;
  readonly _llamaContext?: LlamaContext;
}

export interface SizeOptions extends Checked {
  getVramState?: () => Promise<MemoryState>;
  getRamState?: () => Promise<MemoryState>;
}

export interface Resolver {
  resolveContextContextSize: (size: unknown, options: SizeOptions) => Promise<number>;
}

export interface LlamaModel extends Disposing {
  readonly llama: Llama;
  readonly size: number;
  readonly fileInsights: { readonly configurationResolver: Resolver };
  readonly _model: AddonModel;
  readonly _backendModelDisposeGuard: DisposeGuard;
  readonly tokens: { readonly eos: number | null; readonly eot: number | null };
  readonly trainContextSize: number;
  /** By absolute path. */
  readonly _loraAdapters: Map<string, { dispose(): Promise<void> }>;
  dispose(): Promise<void>;
  createContext: (options?: ContextOptions) => Promise<LlamaContext>;
}

export interface Llama {
  readonly gpu: string | false;
  _bindings: Bindings;
  readonly _vramOrchestrator: Orchestrator;
  readonly _ramOrchestrator: Orchestrator;
  readonly _swapOrchestrator: Orchestrator;
  readonly _vramPadding?: { size: number };
  readonly _ramPadding?: { size: number };
  readonly _backendDisposeGuard: DisposeGuard;
  _ensureNotDisposed?: (this: { readonly _disposed: boolean }) => void;
  getVramState: () => Promise<MemoryState & { used: number }>;
  loadModel: (options?: LoadOptions) => Promise<LlamaModel>;
}
