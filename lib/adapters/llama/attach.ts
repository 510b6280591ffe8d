import { getPool } from '../../api/shared';
import { attempt, quoteName } from '../../base/errors';
import { noteOutside } from '../../inspect/outside';
import { PRESENCE } from '../../models/options';
import { Flag } from '../../pool/admission/binding';
import { log } from '../../pool/log';
import type { Pool } from '../../pool/pool';
import { whyOtherBackend } from '../hosting/backend';
import { bypass, versionAround, warnOfPinning } from '../hosting/bypass';
import { host, lease, nameOfFile } from '../hosting/hosting';
import { isBefore, judge, membersOf, type Verdict, whyLacking } from '../hosting/shape';
import { native } from './binding';
import { Calls } from './calls';
import { adaptClasses, served, watchHandles } from './classes';
import { sizeContexts } from './context-size';
import { makeDraftOptional } from './drafts';
import { adaptEstimates, paddingOf } from './estimates';
import { Loras } from './loras';
import { followReplies } from './replies';
import { keepConsistent } from './sequences';
import { takeTurns } from './turns';
import type { Allocating, Checked, Llama, LlamaContext, LlamaModel } from './types';

export interface Settings {
  pool?: Pool;
  tag?: string;
}

const CREATION = { ...PRESENCE, flags: Flag.Resident, retry: true };

/** With the settings that each was attached with. */
export const attached = new WeakMap<Llama, Settings>();

const loadedVersion = (): string => versionAround(native().addons().at(-1) ?? '/');

/** Why a cuda pool cannot serve the build that node-llama-cpp has chosen. */
export function whyOtherBuild(build: string, version: string): string | undefined {
  if (build !== 'cuda') {
    return `it uses its ${build} build. The CUDA build needs the CUDA runtime and cuBLAS installed`;
  }
  // ggml now reads it with atoi, so `0` and `true` mean off. In early releases any value means on.
  const value = process.env.GGML_CUDA_ENABLE_UNIFIED_MEMORY;
  const unified = value !== undefined && (isBefore(version, '3.22') || Number.parseInt(value, 10));
  return unified ? 'GGML_CUDA_ENABLE_UNIFIED_MEMORY is set' : undefined;
}

const PRIVATE = [
  '_vramOrchestrator',
  '_ramOrchestrator',
  '_swapOrchestrator',
  '_backendDisposeGuard',
];

function verdictOn(llama: Llama): Verdict {
  const verdict = judge('node-llama-cpp', loadedVersion(), membersOf(llama._bindings));
  const missing = PRIVATE.filter((name) => !(name in llama));
  return missing.length > 0 ? { whyNotServed: whyLacking(missing), ...verdict } : verdict;
}

/** The pool that will serve it, or why none can. */
function poolFor({ gpu }: Llama, given: Pool | undefined): Pool | string {
  const otherBuild = gpu === false ? undefined : whyOtherBuild(gpu, loadedVersion());
  if (otherBuild !== undefined) return otherBuild;
  const pool = whyOtherBackend(gpu !== false, given) ?? given ?? getPool();
  if (typeof pool === 'string') return pool;
  const failure = attempt(() => {
    native().attach(pool.id);
  });
  return failure ? failure.message : pool;
}

/** Where only node-llama-cpp's own estimate refuses, the pool decides, and says why if it agrees. */
async function decidedBy<Options extends Checked, T>(
  pool: Pool,
  create: (options: Options) => Promise<T>,
  options: Options,
): Promise<T> {
  try {
    return await create(options);
  } catch (error) {
    const { constructor, message } = Object(error) as Error;
    const aboutOurs = (pool.device.backend === 'cuda') !== /\bRAM\b/.test(message);
    if (constructor.name !== 'InsufficientMemoryError' || !aboutOurs) throw error;
    return create({ ...options, ignoreMemorySafetyChecks: true });
  }
}

function noteRest(owner: { disposed: boolean }, object: Allocating, name: string): void {
  if (!object.getMemoryBreakdown) return;
  const { cpuRam, gpuVram } = object.getMemoryBreakdown();
  const taken = served.get(object)?.takenBytes ?? 0;
  const fromHost = gpuVram === 0 ? taken : 0;
  noteOutside(owner, {
    name,
    hostBytes: Math.max(cpuRam - fromHost, 0),
    gpuBytes: Math.max(gpuVram - taken, 0),
  });
}

function adaptContext(context: LlamaContext): void {
  const { handle, lifetime } = served.get(context._ctx) ?? {};
  lifetime?.follow(context);
  const getSequence = context.getSequence.bind(context);
  context.getSequence = (...args) => {
    const sequence = getSequence(...args);
    if (keepConsistent(sequence) && handle && lifetime) takeTurns(sequence, handle, lifetime);
    makeDraftOptional(sequence);
    return sequence;
  };
}

function adaptModel(model: LlamaModel, file: string, mapped: boolean, calls?: Calls): void {
  const { handle, lifetime, takenBytes = 0 } = served.get(model._model) ?? {};
  const pool = calls?.pool;
  const name = handle?.name ?? nameOfFile(file);
  lifetime?.follow(model);
  noteRest(model, model._model, name);
  watchHandles(model._backendModelDisposeGuard);
  if (pool?.device.backend === 'host' && mapped && model.size > takenBytes) {
    bypass(`The file of ${quoteName(nameOfFile(file))}`, 'useMmap is true', pool);
  }
  if (calls && (pool?.device.backend === 'host' || takenBytes > 0)) sizeContexts(model, calls);
  // Earlier releases either free an adapter themselves, or cannot.
  const loras =
    lifetime && !isBefore(loadedVersion(), '3.19') ? new Loras(model, lifetime) : undefined;
  const createContext = model.createContext.bind(model);
  model.createContext = async (options = {}) => {
    const create = () => (pool ? decidedBy(pool, createContext, options) : createContext(options));
    const signal = lifetime?.signalWith(options.createSignal);
    const leased = () =>
      handle && !model.disposed ? lease(handle, create, { ...CREATION, signal }) : create();
    const context = await (loras?.around(options, leased) ?? leased());
    if (pool) adaptContext(context);
    noteRest(context, context._ctx, name);
    return context;
  };
}

/**
 * False if it was attached before. Where the pool cannot serve it, it warns and changes nothing.
 * It throws instead, each time, with `strict` or while the backend that the settings name cannot open.
 */
export function attach(llama: Llama, settings: Settings): boolean {
  if (attached.has(llama)) return false;
  const { whyNotServed, whyPinned } = verdictOn(llama);
  const found = whyNotServed ?? poolFor(llama, settings.pool);
  if (typeof found === 'string') bypass('node-llama-cpp', found, settings.pool);
  else if (whyPinned) warnOfPinning('node-llama-cpp', whyPinned);
  attached.set(llama, settings);
  if (whyNotServed) return true;

  const pool = typeof found === 'string' ? undefined : found;
  const calls = pool && new Calls(pool, settings.tag ?? 'llama', paddingOf(llama, true));
  if (calls) {
    log(pool, `Serving node-llama-cpp ${loadedVersion()} on ${pool.device.name}.`);
    llama._bindings = adaptClasses(llama._bindings, calls);
    adaptEstimates(llama, calls);
    watchHandles(llama._backendDisposeGuard);
  }
  const loadModel = llama.loadModel.bind(llama);
  llama.loadModel = async (given) => {
    const file = given?.modelPath;
    if (!given || typeof file !== 'string' || given.vocabOnly) return loadModel(given);
    // Weights that are mapped from their file would bypass a host pool.
    const unmapped = pool?.device.backend === 'host' && typeof given.useMmap !== 'boolean';
    const options = unmapped ? { ...given, useMmap: false } : given;
    const signal = given.loadSignal instanceof AbortSignal ? given.loadSignal : undefined;
    let model: LlamaModel;
    if (pool) {
      await followReplies(llama);
      const load = () => decidedBy(pool, loadModel, options);
      model = await host(pool, nameOfFile(file), whyPinned !== undefined, load, signal);
    } else {
      model = await loadModel(options);
    }
    try {
      adaptModel(model, file, given.useMmap === true, calls);
    } catch (error) {
      await model.dispose();
      throw error;
    }
    return model;
  };
  return true;
}
