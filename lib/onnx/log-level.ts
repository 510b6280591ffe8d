import { join } from 'node:path';

// In the order of ONNX Runtime's severities.
const LEVELS = ['verbose', 'info', 'warning', 'error', 'fatal'];

interface OnnxRuntimeExports {
  env?: { logLevel?: string };
}

/**
 * The severity in `env.logLevel` of the onnxruntime-node that owns this library file. Whoever
 * creates the runtime's environment fixes its level, and attaching does so before any session.
 */
export function logSeverityOf(libraryPath: string): number {
  // The file is <package>/bin/<Node-API version>/<platform>/<architecture>/libonnxruntime.so.1.
  const entry = join(libraryPath, '..', '..', '..', '..', '..', 'dist', 'index.js');
  const loaded = require.cache[entry]?.exports as OnnxRuntimeExports | undefined;
  const severity = LEVELS.indexOf(loaded?.env?.logLevel ?? '');
  return severity < 0 ? LEVELS.indexOf('warning') : severity;
}
