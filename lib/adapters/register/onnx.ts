// Makes each session of onnxruntime-node a model, with the options that the program gave it.
import { getPool } from '../../api/shared';
import { attempt, quote, quoteName } from '../../base/errors';
import { NO_CUDA_PROVIDER, OnnxPackage } from '../onnx/package';
import {
  envAllocatorsIn,
  type Fields,
  providersIn,
  withEnvAllocators,
} from '../onnx/session-options';
import { adapt, attach, verdictOn } from '../onnx/attach';
import { pools } from '../onnx/owners';
import type { Pool } from '../../pool/pool';
import { whyOtherBackend } from '../hosting/backend';
import { bypass } from '../hosting/bypass';
import { host, nameOfFile } from '../hosting/hosting';

type Source = string | Uint8Array;

interface BackendModule {
  onnxruntimeBackend?: {
    createInferenceSessionHandler: (source: Source, options?: Fields) => Promise<unknown>;
  };
}

/** The pool that will serve a session with these options, or why none can. */
function poolFor(runtime: OnnxPackage, options: Fields): Pool | string {
  const read = attempt(() => ({
    providers: providersIn(options.executionProviders),
    choices: envAllocatorsIn(options),
  }));
  if (read instanceof Error) return read.message.replace(/\.$/, '');
  if (read.choices.some((choice) => choice !== '1')) return 'it turns use_env_allocators off';
  const other = read.providers.find(({ name }) => name !== 'cpu' && name !== 'cuda');
  if (other) return `it uses the ${quote(other.name)} provider`;

  const [first] = read.providers;
  const onGpu = first?.name === 'cuda';
  if (onGpu && !runtime.hasCudaProvider) return NO_CUDA_PROVIDER;
  const gpu = onGpu ? (first.deviceId ?? 0) : undefined;
  const fits = ({ device }: Pool): boolean =>
    device.backend === (onGpu ? 'cuda' : 'host') && (!onGpu || device.ordinal === gpu);
  const pool = [...pools.keys()].find(fits) ?? whyOtherBackend(onGpu) ?? getPool();
  if (typeof pool === 'string') return pool;
  if (!fits(pool))
    return `it runs on GPU ${quote(gpu)}, and the pool is on GPU ${pool.device.ordinal}`;
  const failure = attempt(() => {
    attach(runtime, pool);
  });
  return failure ? failure.message.replace(/\.$/, '') : pool;
}

/** To be called once the package's modules have loaded. */
export function adaptOnnxRuntime(binary: string): void {
  const runtime = new OnnxPackage(binary);
  const backend = (runtime.exportsOf('backend.js') as BackendModule | undefined)
    ?.onnxruntimeBackend;
  const { whyNotServed, whyPinned } = verdictOn(runtime);
  if (whyNotServed || !backend) {
    const bundled = 'its modules were bundled. Mark the package as external';
    const failure = attempt(() => {
      bypass('ONNX Runtime', whyNotServed ?? bundled);
    });
    if (!failure) return;
    // With no call of the program's to fail, the process ends.
    if (!backend) throw failure;
    backend.createInferenceSessionHandler = () => Promise.reject(failure);
    return;
  }
  // A session that is outside the pool must keep clear of captures too.
  adapt(runtime);
  const create = backend.createInferenceSessionHandler.bind(backend);
  backend.createInferenceSessionHandler = async (source, given = {}) => {
    const name = typeof source === 'string' ? nameOfFile(source) : 'onnx bytes';
    // The options are a proxy, which leaves out the providers that the package lacks.
    const options: Fields = { ...given, executionProviders: given.executionProviders };
    const pool = poolFor(runtime, options);
    if (typeof pool === 'string') {
      bypass(`The ONNX session ${quoteName(name)}`, pool);
      return create(source, given);
    }
    // A memory pattern's block names no stream, and is as large as the largest run so far.
    const ours = {
      ...withEnvAllocators(options),
      enableMemPattern: options.enableMemPattern ?? false,
    };
    return host(pool, name, whyPinned !== undefined, () => create(source, ours));
  };
}
