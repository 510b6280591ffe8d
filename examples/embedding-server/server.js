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

async function main() {
  const settings = readSettings();
  const pool = await init();
  const workers = new Workers(settings);
  const batchBytes = await workers.start(exitWith);

  // Room for each worker's largest batch, as far as the limit allows, so that no other program can
  // take it later. What is left of an overload then waits in the pool's queue.
  const { allocatedBytes, limitBytes } = pool.stats();
  await pool.reserveAsync(Math.min(allocatedBytes + settings.workers * batchBytes, limitBytes));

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
