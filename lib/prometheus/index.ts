import '../base/bundlers';
import { nameOf, optionsOf } from '../base/arguments';
import { invalidArgument } from '../base/errors';
import { preferFirstCopy } from '../native/copies';
import { Pool } from '../pool/pool';
import { Exporter, type MetricsRegistry } from './exporter';

export interface MetricsOptions {
  /** The `pool` label, which tells the pools of one registry apart. Default `'default'`. */
  name?: string;
}

const exporters = new WeakMap<MetricsRegistry, Exporter>();

function isRegistry(value: unknown): value is MetricsRegistry {
  const { registerMetric, getSingleMetric } = Object(value) as Record<string, unknown>;
  return typeof registerMetric === 'function' && typeof getSingleMetric === 'function';
}

function exporterOf(registry: MetricsRegistry): Exporter {
  let exporter = exporters.get(registry);
  if (!exporter?.isRegistered) {
    exporter = new Exporter(registry);
    exporters.set(registry, exporter);
  }
  return exporter;
}

/**
 * Reports a pool in a prom-client registry, until the pool is closed or the returned function is
 * called. The figures are read when the registry is scraped. Registering again is harmless.
 */
export function registerMetrics(
  registry: MetricsRegistry,
  pool: Pool,
  options: MetricsOptions = {},
): () => void {
  if (!isRegistry(registry)) throw invalidArgument('registry', "prom-client's Registry", registry);
  const { name: given = 'default' } = optionsOf(options, ['name']);
  const name = nameOf(given, 'name');
  Pool.of(pool).stats(); // Refuses a closed pool.
  return exporterOf(registry).add(name, pool);
}

preferFirstCopy(module);
