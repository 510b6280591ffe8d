// Takes its memory and warms up, and only then listens.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Registry } from 'prom-client';
import { init } from 'vrampool';
import { registerMetrics } from 'vrampool/prometheus';
import { createHandler } from './routes.js';
import { readSettings } from './settings.js';
import { Workers } from './workers.js';

// ONNX Runtime otherwise sends usage data to its makers.
process.env.ORT_DISABLE_TELEMETRY ??= '1';

function exitWith(error) {
  console.error(`The server cannot run: ${error.message}`);
  process.exit(1);
}

/** Reserves each worker's largest batch, as far as the limit allows. Throws unless one fits. */
async function takeRoom(pool, { workers }, batchBytes) {
  const { allocatedBytes, largestAllocatableBytes, limitBytes } = pool.stats();
  const room = Math.min(workers * batchBytes, largestAllocatableBytes);
  if (room < batchBytes) {
    const mib = (bytes) => `${Math.ceil(bytes / 2 ** 20)} MiB`;
    throw new Error(
      `The largest batch needs ${mib(batchBytes)}, and the weights leave ${mib(room)}. ` +
        'Raise VRAMPOOL_LIMIT, or lower EMBED_MAX_BATCH or EMBED_WORKERS.',
    );
  }
  await pool.reserveAsync(Math.min(allocatedBytes + room, limitBytes));
}

async function main() {
  const settings = readSettings();
  const pool = await init();
  const workers = new Workers(settings);
  await takeRoom(pool, settings, await workers.start(exitWith));

  const registry = new Registry();
  registerMetrics(registry, pool);
  const server = createServer(
    { requestTimeout: 30_000 },
    createHandler({ settings, workers, pool, registry }),
  );
  await once(server.listen(settings.port, settings.host), 'listening');

  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => server.close(() => workers.stop()));
  }
  const { address, family, port } = server.address();
  console.log(pool.summary());
  console.log(`Listening on http://${family === 'IPv6' ? `[${address}]` : address}:${port}`);
}

main().catch(exitWith);
