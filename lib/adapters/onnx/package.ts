import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';

// In the order of ONNX Runtime's severities.
const LEVELS = ['verbose', 'info', 'warning', 'error', 'fatal'];

export const NO_CUDA_PROVIDER =
  'the CUDA provider of onnxruntime-node is not installed. Its install script downloads that';

/** One installation of onnxruntime-node. */
export class OnnxPackage {
  /** @param binary A file in <package>/bin/<Node-API version>/<platform>/<architecture>. */
  constructor(readonly binary: string) {}

  get hasCudaProvider(): boolean {
    return existsSync(join(dirname(this.binary), 'libonnxruntime_providers_cuda.so'));
  }

  /** Whoever creates the runtime's environment fixes its level, and attaching does so first. */
  get logSeverity(): number {
    const loaded = this.exportsOf('index.js') as { env?: { logLevel?: string } } | undefined;
    const severity = LEVELS.indexOf(loaded?.env?.logLevel ?? '');
    return severity < 0 ? LEVELS.indexOf('warning') : severity;
  }

  /** What its addon exports, if this thread has loaded that. A bundle has it too. */
  get binding(): unknown {
    const addon = require.cache[join(dirname(this.binary), 'onnxruntime_binding.node')];
    return (
      (this.exportsOf('binding.js') as { binding?: unknown } | undefined)?.binding ??
      (addon?.exports as unknown)
    );
  }

  /** Those of one of its files, if this thread has loaded that. */
  exportsOf(file: string): unknown {
    return require.cache[join(this.binary, '..', '..', '..', '..', '..', 'dist', file)]?.exports;
  }
}
