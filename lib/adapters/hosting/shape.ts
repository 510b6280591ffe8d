// Judges a release of a runtime by what its addon exports. The adapters use parts of the packages
// that are not public, and must know of each native call whether it touches a model's memory.

export type Runtime = 'onnxruntime-node' | 'node-llama-cpp';

interface Shape {
  oldest: string;
  /** The members of each class, and under '' the exports. The adapter needs those with a `!`. */
  members: Record<string, string>;
}

/** What any release from the oldest on has had. A call that touches a model needs a lease first. */
const SHAPES: Record<Runtime, Shape> = {
  'onnxruntime-node': {
    oldest: '1.21',
    members: {
      '': 'InferenceSession! initOrtOnce listSupportedBackends __testEpContextDataReadCallback',
      InferenceSession: `loadModel! run! dispose! endProfiling inputMetadata inputNames
        outputMetadata outputNames`,
    },
  },
  'node-llama-cpp': {
    oldest: '3.10',
    members: {
      '': `AddonContext! AddonContextSequenceCheckpoint AddonGgufMetadata AddonGrammar
        AddonGrammarEvaluationState AddonJinjaRenderer AddonModel! AddonModelLora AddonSampler
        dispose ensureGpuDeviceIsSupported getAllArchs getBlockSizeForGgmlType getConsts
        getGgmlGraphOverheadCustom getGgmlType getGpuDeviceInfo! getGpuSupportsMmap getGpuType
        getGpuVramInfo getIsArchHybrid getIsArchRecurrent getIsArchSupported getMathCores
        getMemoryInfo getProcessMemoryInfo getSupportsGpuOffloading getSupportsMlock
        getSupportsMmap getSwapInfo getSystemMemoryInfo getTypeSizeForGgmlType init loadBackends
        markLoaded setEnv setLogger setLoggerLogLevel setLoggerLogLevelOverride setNuma systemInfo`,
      AddonContext: `addToBatch copySequenceStateFromOtherSequence decodeBatch! dispose!
        disposeSequence! ensureDraftContextIsCompatibleForSpeculative getContextSize getEmbedding
        getMemoryBreakdown getSequenceKvCacheMaxPosition getSequenceKvCacheMinPosition getStateSize
        getThreads init! initBatch loadSequenceStateFromFile printTimings
        removeTokenCellsFromSequence! restoreCheckpoint sampleToken saveSequenceStateToFile setLora
        setLoras setThreads shiftSequenceTokenCells`,
      AddonContextSequenceCheckpoint: 'dispose init maxPos minPos size',
      AddonGgufMetadata: 'dispose init',
      AddonGrammar: 'isTextCompatible',
      AddonJinjaRenderer: 'render',
      AddonModel: `abortActiveModelLoad detokenize dispose! eotToken getEmbeddingVectorSize
        getMemoryBreakdown getModelDescription getModelSize getTokenAttributes getTokenString
        getTotalParameters getTotalSize getTrainContextSize getVocabularyType init! isEogToken
        loadLora middleToken prefixToken sepToken shouldAppendEosToken shouldPrependBosToken
        suffixToken tokenBos tokenEos tokenNl tokenize`,
      AddonModelLora: 'dispose disposed filePath usages',
      AddonSampler: `acceptGrammarEvaluationStateToken applyConfig
        canBeNextTokenForGrammarEvaluationState dispose`,
    },
  },
};

export interface Verdict {
  /** The runtime stays outside the pool. */
  whyNotServed?: string;
  /** The limit holds, but a call that takes no lease might touch a sleeping model. */
  whyPinned?: string;
}

/** Such as `init` and `AddonModel.init`. The doctor runs its text in a child, so it uses no import. */
export function membersOf(exports: object): string[] {
  const ofEveryClass = Object.getOwnPropertyNames(Function.prototype).concat('prototype');
  const names = new Set<string>();
  // Our wrappers have the real exports as their prototype.
  let level = exports as Record<string, unknown> | null;
  for (
    ;
    level && level !== Object.prototype;
    level = Object.getPrototypeOf(level) as typeof level
  ) {
    for (const name of Object.getOwnPropertyNames(level)) {
      names.add(name);
      const value = level[name];
      if (typeof value !== 'function') continue;
      const statics = Object.getOwnPropertyNames(value).filter((s) => !ofEveryClass.includes(s));
      for (const member of [...statics, ...Object.getOwnPropertyNames(value.prototype ?? {})]) {
        if (member !== 'constructor') names.add(`${name}.${member}`);
      }
    }
  }
  return [...names];
}

export function isBefore(version: string, other: string): boolean {
  return version.localeCompare(other, 'en', { numeric: true }) < 0;
}

/** Without `members`, only the version is judged. */
export function judge(runtime: Runtime, version: string, members?: string[]): Verdict {
  const { oldest, members: byClass } = SHAPES[runtime];
  if (isBefore(version, oldest)) {
    return { whyNotServed: `vrampool serves ${runtime} from ${oldest} on, and this is ${version}` };
  }
  if (!members) return {};
  const known = Object.entries(byClass).flatMap(([owner, names]) =>
    names.split(/\s+/).map((name) => (owner ? `${owner}.${name}` : name)),
  );
  const needed = known.filter((name) => name.endsWith('!')).map((name) => name.slice(0, -1));
  const missing = needed.filter((name) => !members.includes(name));
  if (missing.length > 0) return { whyNotServed: whyLacking(missing) };
  const unknown = members.filter((name) => !known.includes(name) && !needed.includes(name));
  if (unknown.length === 0) return {};
  return { whyPinned: `it has native calls that vrampool does not know (${unknown.join(', ')})` };
}

export function whyLacking(names: string[]): string {
  return `this release lacks ${names.join(', ')}, which vrampool needs`;
}
