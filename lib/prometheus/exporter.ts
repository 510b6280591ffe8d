// One registry's metrics, and the pools that they report.
import { createRequire } from 'node:module';
import type * as PromClient from 'prom-client';
import { makeError, quote } from '../base/errors';
import { copyRoots } from '../native/copies';
import type { Pool } from '../pool/pool';
import type { PoolStats } from '../native/stats';
import { deviceLabel, families, type Family, isCounter } from './families';

/** The part of prom-client's `Registry` that is used, so that these types compile without it. */
export interface MetricsRegistry {
  registerMetric(metric: never): void;
  getSingleMetric(name: string): unknown;
}

interface Sample {
  labels: { pool: string; device: string };
  stats: PoolStats;
}

function loadPromClient(): typeof PromClient {
  try {
    // This copy also serves later ones, and it may be one of those that has prom-client beside it.
    const load = createRequire(__filename);
    return load(load.resolve('prom-client', { paths: [...copyRoots] })) as typeof PromClient;
  } catch (cause) {
    throw makeError('CONFIG', 'vrampool/prometheus needs prom-client: npm install prom-client', {
      cause,
    });
  }
}

export class Exporter {
  private readonly pools = new Map<string, Pool>();
  private readonly metrics = new Map<string, unknown>();
  private scrape: Sample[] | undefined;

  constructor(private readonly registry: MetricsRegistry) {
    const client = loadPromClient();
    for (const family of families) {
      const name = `vrampool_${family.name}`;
      if (registry.getSingleMetric(name)) {
        throw makeError('INVALID_ARGUMENT', `The registry has another metric ${name}.`);
      }
      this.metrics.set(name, this.metricOf(client, name, family));
    }
    for (const metric of this.metrics.values()) registry.registerMetric(metric as never);
  }

  /** Whether the registry has kept any of the metrics. `clear()` removes them all. */
  get isRegistered(): boolean {
    return [...this.metrics].some(([name, ours]) => this.registry.getSingleMetric(name) === ours);
  }

  /** Gives the function that removes it again. */
  add(name: string, pool: Pool): () => void {
    this.forgetClosed();
    for (const [otherName, other] of this.pools) {
      if (other === pool && otherName !== name) {
        throw makeError(
          'INVALID_ARGUMENT',
          `This pool is already registered as ${quote(otherName)}.`,
        );
      }
      if (other !== pool && otherName === name) {
        throw makeError(
          'INVALID_ARGUMENT',
          `Another pool is registered as ${quote(name)}. Give each pool a name of its own.`,
        );
      }
    }
    this.pools.set(name, pool);
    return () => {
      if (this.pools.get(name) === pool) this.pools.delete(name);
    };
  }

  private forgetClosed(): void {
    for (const [name, pool] of this.pools) if (pool.closed) this.pools.delete(name);
  }

  /** A scrape collects every metric in one tick, so they share one reading and agree. */
  private currentScrape(): Sample[] {
    if (this.scrape) return this.scrape;
    queueMicrotask(() => (this.scrape = undefined));
    this.forgetClosed();
    return (this.scrape = [...this.pools].map(([name, pool]) => {
      return { labels: { pool: name, device: deviceLabel(pool.device) }, stats: pool.stats() };
    }));
  }

  private metricOf(client: typeof PromClient, name: string, family: Family): unknown {
    const { help, labels: ownLabels = [], aggregator = 'sum' } = family;
    const Metric = isCounter(family) ? client.Counter : client.Gauge;
    const metric: PromClient.Counter | PromClient.Gauge = new Metric({
      name,
      help,
      aggregator,
      labelNames: ['pool', 'device', ...ownLabels],
      registers: [],
      collect: () => {
        // A counter has no set(), and series that are gone must not linger.
        metric.reset();
        for (const { labels, stats } of this.currentScrape()) {
          for (const [own, value] of family.read(stats)) metric.inc({ ...labels, ...own }, value);
        }
      },
    });
    return metric;
  }
}
