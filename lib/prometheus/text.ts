// The metrics of several processes in Prometheus's text format, for where prom-client is absent.
import type { GroupStats } from '../native/groups';
import type { DeviceInfo } from '../native/pools';
import type { PoolStats } from '../native/stats';
import { deviceLabel, type Family, groupFamilies, isCounter, poolFamilies } from './families';

export const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

/** One process's shared pool on one device. */
export interface MemberSample {
  pid: number;
  device: DeviceInfo;
  stats: PoolStats;
}

type Labels = Record<string, string>;

function labelText(labels: Labels): string {
  const escape = (text: string): string => text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
  return Object.entries(labels)
    .map(([name, text]) => `${name}="${escape(text)}"`)
    .join(',');
}

function linesOf<Stats>(family: Family<Stats>, sources: [Labels, Stats][]): string[] {
  const name = `vrampool_${family.name}`;
  return [
    `# HELP ${name} ${family.help}`,
    `# TYPE ${name} ${isCounter(family) ? 'counter' : 'gauge'}`,
    ...sources.flatMap(([labels, stats]) =>
      family
        .read(stats)
        .map(([own, value]) => `${name}{${labelText({ ...labels, ...own })}} ${value}`),
    ),
  ];
}

export function metricsText(members: MemberSample[], groups: GroupStats[]): string {
  const pools = members.map(({ pid, device, stats }): [Labels, PoolStats] => [
    { pool: 'default', device: deviceLabel(device), member: `${pid}` },
    stats,
  ]);
  const devices = groups.map((group): [Labels, { group: GroupStats }] => [
    { device: group.device },
    { group },
  ]);
  const lines = [
    ...poolFamilies.flatMap((family) => linesOf(family, pools)),
    ...groupFamilies.flatMap((family) => linesOf(family, devices)),
  ];
  return `${lines.join('\n')}\n`;
}
