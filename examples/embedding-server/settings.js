// The server's own variables. The pool reads VRAMPOOL_* by itself.
import { availableParallelism } from 'node:os';

function whole(name, fallback, min, max) {
  const text = process.env[name]?.trim();
  if (!text) return fallback;
  if (!/^\d+$/.test(text) || Number(text) < min || Number(text) > max) {
    throw new Error(`${name} must be a whole number from ${min} to ${max}, but is "${text}".`);
  }
  return Number(text);
}

export function readSettings() {
  const workers = whole('EMBED_WORKERS', 2, 1, 64);
  const cores = Math.max(1, Math.floor(availableParallelism() / workers));
  return {
    host: process.env.EMBED_HOST || '127.0.0.1',
    port: whole('PORT', 3000, 0, 65535),
    model: process.env.EMBED_MODEL || 'Xenova/all-MiniLM-L6-v2',
    workers,
    threads: whole('EMBED_THREADS', cores, 1, 1024),
    maxBatch: whole('EMBED_MAX_BATCH', 16, 1, 4096),
    maxTokens: whole('EMBED_MAX_TOKENS', 256, 8, 32768),
    maxBodyBytes: whole('EMBED_MAX_BODY_BYTES', 256 * 1024, 64, 2 ** 26),
    maxQueue: whole('EMBED_MAX_QUEUE', 64, 0, 100_000),
    timeoutMs: whole('EMBED_TIMEOUT_MS', 2000, 0, 600_000),
  };
}
