// A program that knows nothing of the pool cannot follow advice about our functions. Its operator
// can set variables.
import { VrampoolError } from '../../base/errors';

const REWORDINGS: [RegExp, string][] = [
  [/, wait with acquire\(\) or admit\(\)/, ''],
  [/Free buffers first, or raise/, 'Raise'],
  [/(aise) the limit with setQueueLimit\(\)/, '$1 VRAMPOOL_QUEUE_LIMIT'],
  [/(aise) the limit to/, '$1 VRAMPOOL_LIMIT to'],
  [/(aise the model's limit)\./, '$1 in VRAMPOOL_MODEL_LIMITS.'],
  [/lower the pool's limit/, 'lower VRAMPOOL_LIMIT'],
  [/Reserve the memory at start-up/, 'Take the memory at start-up with VRAMPOOL_RESERVE'],
  [/ A timeout waits longer\./, ''],
  [/(within \d+ ms)\./, '$1 (VRAMPOOL_WAIT_TIMEOUT_MS).'],
];

/** Rewords an error of a model that the flag has made. `byDefault` is that of the wait's patience. */
export function advised(error: unknown, byDefault = false): unknown {
  if (!(error instanceof VrampoolError) || !(Symbol.for('vrampool.register') in globalThis)) {
    return error;
  }
  const before = error.message;
  for (const [text, better] of REWORDINGS.slice(0, byDefault ? undefined : -1)) {
    error.message = error.message.replace(text, better);
  }
  error.stack = error.stack?.replace(before, () => error.message);
  return error;
}
