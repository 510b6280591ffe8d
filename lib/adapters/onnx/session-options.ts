import { attempt, invalidArgument, makeError, quote, warn } from '../../base/errors';
import type { PoolConfig } from '../../native/options';

/** The session options that make ONNX Runtime allocate from a pool. */
export interface PoolSessionOptions {
  executionProviders: ({ name: 'cuda'; deviceId: number } | { name: 'cpu' })[];
  enableMemPattern: false;
  extra: { session: { use_env_allocators: '1' } };
}

export type Fields = Record<string, unknown>;
type Device = Pick<PoolConfig, 'backend' | 'device'>;

function fieldsOf(name: string, value: unknown = {}): Fields {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw invalidArgument(name, 'an object', value);
  }
  return value as Fields;
}

/** The user's options with ours added. Throws if one of theirs would bypass the pool. */
export function withPoolOptions(given: unknown, device: Device): PoolSessionOptions {
  const options = fieldsOf('sessionOptions', given);
  for (const value of envAllocatorsIn(options)) {
    if (value !== '1') {
      throw makeError('CONFIG', `use_env_allocators is ${quote(value)}, but the pool needs '1'.`);
    }
  }
  if (options.enableMemPattern === true) {
    throw makeError(
      'CONFIG',
      'enableMemPattern must be off: its blocks name no stream, so the pool could reuse them only ' +
        'by waiting for the whole device.',
    );
  }
  return {
    ...withEnvAllocators(options),
    executionProviders: providersFor(options.executionProviders, device),
    enableMemPattern: false,
  };
}

/** The options, with the one that selects the pool. */
export function withEnvAllocators(options: Fields): Pick<PoolSessionOptions, 'extra'> {
  const extra = fieldsOf('sessionOptions.extra', options.extra);
  const session = fieldsOf('sessionOptions.extra.session', extra.session);
  if (options.executionMode === 'parallel') {
    warn(
      "With executionMode 'parallel', ONNX Runtime allocates on threads of its own. That memory " +
        "counts against the pool's limit, but under no budget or model.",
    );
  }
  return { ...options, extra: { ...extra, session: { ...session, use_env_allocators: '1' } } };
}

/** What the options set `use_env_allocators` to, in either way of writing it. */
export function envAllocatorsIn(options: Fields): unknown[] {
  const extra = fieldsOf('sessionOptions.extra', options.extra);
  const session = fieldsOf('sessionOptions.extra.session', extra.session);
  const values = [session.use_env_allocators, extra['session.use_env_allocators']];
  return values.filter((value) => value !== undefined);
}

export function providersIn(given: unknown): Fields[] {
  const listed = given ?? [];
  if (!Array.isArray(listed)) {
    throw invalidArgument('sessionOptions.executionProviders', 'an array', given);
  }
  return listed.map((entry: unknown) =>
    typeof entry === 'string' ? { name: entry } : fieldsOf('An execution provider', entry),
  );
}

/** The GPU of a session with these options, if it has one. The runtime rejects malformed options. */
export function gpuOf(options: Fields): number | undefined {
  const providers = attempt(() => providersIn(options.executionProviders));
  if (providers instanceof Error) return undefined;
  const provider = providers.find(({ name }) => name === 'cuda' || name === 'tensorrt');
  if (!provider) return undefined;
  const gpu = Math.trunc(Number(provider.deviceId ?? 0));
  return gpu >= 0 && gpu < 2 ** 31 ? gpu : undefined;
}

export function usesPool(options: Fields): boolean {
  const choices = attempt(() => envAllocatorsIn(options));
  return !(choices instanceof Error) && choices.includes('1');
}

/**
 * With `epContextDataRead`, a load runs on another thread, where it has no owner and may spoil a
 * capture. Only a provider that compiles the model calls that callback, and CUDA is not one.
 */
export function loadingOnThisThread(options: Fields): Fields {
  const compiles = ({ name }: Fields): boolean => name !== 'cuda' && name !== 'cpu';
  if (!('epContextDataRead' in options) || providersIn(options.executionProviders).some(compiles)) {
    return options;
  }
  const rest = { ...options };
  delete rest.epContextDataRead;
  return rest;
}

function providersFor(given: unknown, pool: Device): PoolSessionOptions['executionProviders'] {
  const served = pool.backend === 'cuda' ? 'cuda' : 'cpu';
  // Listing 'cpu' after 'cuda' lets a session start without the GPU, and so without the pool. The
  // CPU provider takes the operators that CUDA lacks whether it is listed or not.
  const [first = { name: served }, ...rest] = providersIn(given);
  const stranger = first.name === served ? rest.find(({ name }) => name !== 'cpu') : first;
  if (stranger !== undefined) {
    throw makeError(
      'CONFIG',
      `A ${pool.backend} pool serves the '${served}' provider, but executionProviders asks for ` +
        `${quote(stranger.name)}. Leave executionProviders out, or attach a pool of that backend.`,
    );
  }
  if (served === 'cpu') return [{ ...first, name: 'cpu' }];
  if ((first.deviceId ?? pool.device) !== pool.device) {
    throw makeError(
      'CONFIG',
      `The pool is on GPU ${pool.device}, but executionProviders has deviceId ` +
        `${quote(first.deviceId)}. Leave deviceId out, or attach that GPU's pool.`,
    );
  }
  return [{ ...first, name: 'cuda', deviceId: pool.device }];
}
