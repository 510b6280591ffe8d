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

const SPECIAL = /["\\\n]/g;
const escape = (mark: string): string => (mark === '\n' ? '\\n' : `\\${mark}`);

/** Each with a comma before it. */
function labelText(labels: Labels): string {
  let text = '';
  for (const name in labels) text += `,${name}="${labels[name]?.replace(SPECIAL, escape) ?? ''}"`;
  return text;
}

function textOf<Stats>(family: Family<Stats>, sources: [Labels, Stats][]): string {
  const name = `vrampool_${family.name}`;
  let text = `# HELP ${name} ${family.help}\n# TYPE ${name} ${isCounter(family) ? 'counter' : 'gauge'}\n`;
  for (const [labels, stats] of sources) {
    const opening = `${name}{${labelText(labels).slice(1)}`;
    for (const [own, value] of family.read(stats))
      text += `${opening}${labelText(own)}} ${value}\n`;
  }
  return text;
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
  return [
    ...poolFamilies.map((family) => textOf(family, pools)),
    ...groupFamilies.map((family) => textOf(family, devices)),
  ].join('');
}
