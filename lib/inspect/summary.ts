import { formatCount, formatSize } from '../base/size';
import { printable, table } from '../base/table';
import type { MemoryMap } from '../native/memory-map';
import { describeLayout, type PoolConfig } from '../native/options';
import type { DeviceInfo } from '../native/pools';
import type { ModelStats, PoolStats } from '../native/stats';
import { type Holding, holdingsBy } from './holdings';
import type { Outside } from './outside';

type Row = Holding<string>;

const SIZE_CLASSES = [2 ** 12, 2 ** 20, 2 ** 24, 2 ** 28];
const MAX_TAGS = 8;
const MAX_MODELS = 16;
const MAX_NAME_LENGTH = 32;

export function summarize(
  config: PoolConfig,
  device: DeviceInfo,
  stats: PoolStats,
  map: MemoryMap,
  outside: Outside[],
): string {
  return [
    `vrampool on ${device.name} (${device.backend}:${String(device.ordinal)}), ${describeLayout(config)}`,
    ...totals(stats).map(([name, text]) => `  ${name.padEnd(11)}${text}`),
    ...holdingSection('size', sizeRows(map)),
    ...holdingSection('tag', tagRows(stats)),
    ...modelSection(stats),
    ...groupSection(stats),
    ...outsideSection(outside),
  ].join('\n');
}

function totals(stats: PoolStats): [name: string, text: string][] {
  const { queue } = stats;
  const withPeak = (now: number, peak: number): string =>
    `${formatSize(now)} (peak ${formatSize(peak)})`;
  const { group } = stats;
  const held = group?.reservedBytes ?? stats.reservedBytes;
  const outside = stats.deviceTotalBytes - stats.deviceFreeBytes - held;
  const lines: [string, string | false][] = [
    ['allocated', withPeak(stats.allocatedBytes, stats.peakAllocatedBytes)],
    ['reserved', withPeak(stats.reservedBytes, stats.peakReservedBytes)],
    [
      'limit',
      `${formatSize(stats.limitBytes)}, with room for ${formatSize(stats.largestAllocatableBytes)} in one buffer`,
    ],
    [
      'group',
      group !== null &&
        `${printable(group.name)} holds ${formatSize(held)} of ${formatSize(group.limitBytes)}`,
    ],
    ['deferred', stats.deferredBytes > 0 && formatSize(stats.deferredBytes)],
    ['budgets', stats.budgetBytes > 0 && formatSize(stats.budgetBytes)],
    ['external', stats.externalBytes > 0 && formatSize(stats.externalBytes)],
    ['overdraft', stats.overdraftBytes > 0 && formatSize(stats.overdraftBytes)],
    [
      'waiting',
      queue.depth > 0 && `${formatCount(queue.depth)} for ${formatSize(queue.waitingBytes)}`,
    ],
    [
      'device',
      `${formatSize(stats.deviceFreeBytes)} free of ${formatSize(stats.deviceTotalBytes)}, ` +
        `${formatSize(Math.max(outside, 0))} used outside the ${group ? 'group' : 'pool'}`,
    ],
    [
      'counts',
      `buffers ${formatCount(stats.liveBuffers)}, slabs ${formatCount(stats.slabs)}, ` +
        `stitches ${formatCount(stats.stitches)}, driver calls ${formatCount(stats.driverCalls)}`,
    ],
    ['fault', stats.fault ?? false],
  ];
  return lines.filter((line): line is [string, string] => line[1] !== false);
}

function sizeRows(map: MemoryMap): Row[] {
  const classOf = (bytes: number): number => SIZE_CLASSES.find((most) => bytes <= most) ?? Infinity;
  const label = (most: number): string =>
    most < Infinity ? `up to ${formatSize(most)}` : `over ${formatSize(Math.max(...SIZE_CLASSES))}`;
  return holdingsBy(map, ({ bufferBytes }) => classOf(bufferBytes))
    .sort((a, b) => a.key - b.key)
    .map((row) => ({ ...row, key: label(row.key) }));
}

function tagRows(stats: PoolStats): Row[] {
  const tags = Object.entries(stats.tags)
    .map(([name, tag]) => ({
      key: oneLine(name),
      buffers: tag.liveBuffers,
      bytes: tag.requestedBytes,
    }))
    .sort((a, b) => b.bytes - a.bytes);
  const rows = tags.slice(0, MAX_TAGS);
  const rest = {
    key: tags.length > MAX_TAGS ? '(the rest)' : '(untagged)',
    buffers: rows.reduce((left, row) => left - row.buffers, stats.liveBuffers),
    bytes: rows.reduce((left, row) => left - row.bytes, stats.requestedBytes),
  };
  return rows.length > 0 && rest.buffers > 0 ? [...rows, rest] : rows;
}

/** Those with the most on the device come first, and then those with the most off it. */
function modelSection(stats: PoolStats): string[] {
  const onDevice = (model: ModelStats): number => model.residentBytes + model.runningBytes;
  const models = Object.entries(stats.models).sort(
    ([, a], [, b]) => onDevice(b) - onDevice(a) || b.savedBytes - a.savedBytes,
  );
  const header = ['model', 'state', 'resident', 'running', 'saved', 'budget', 'loads', 'wakes'];
  const cells = models
    .slice(0, MAX_MODELS)
    .map(([name, model]) => [
      oneLine(name),
      model.pinned ? `${model.state}, pinned` : model.state,
      ...[model.residentBytes, model.runningBytes, model.savedBytes, model.budgetBytes].map(
        formatSize,
      ),
      ...[model.loads, model.wakes].map(formatCount),
    ]);
  if (models.length > MAX_MODELS) cells.push([`(${formatCount(models.length - MAX_MODELS)} more)`]);
  return section(header, cells, [2, 3, 4, 5, 6, 7]);
}

function outsideSection(outside: Outside[]): string[] {
  const cells = outside
    .slice(0, MAX_MODELS)
    .map(({ name, hostBytes, gpuBytes }) => [
      oneLine(name),
      formatSize(hostBytes),
      formatSize(gpuBytes),
    ]);
  return section(['outside the pool', 'host', 'GPU'], cells);
}

function groupSection({ group }: PoolStats): string[] {
  const cells = (group?.members ?? []).map(({ pid, self, responsive, models, ...member }) => [
    `${pid}${self ? ' (this)' : responsive ? '' : ' (silent)'}`,
    formatSize(member.reservedBytes),
    formatSize(member.waitingBytes),
    models
      .filter(({ deviceBytes }) => deviceBytes > 0)
      .map(({ name }) => oneLine(name))
      .join(', '),
  ]);
  return section(['member', 'reserved', 'waits for', 'models'], cells);
}

function oneLine(name: string): string {
  const escaped = printable(name.replaceAll('\n', '\\x0a'));
  return escaped.length > MAX_NAME_LENGTH ? `${escaped.slice(0, MAX_NAME_LENGTH - 1)}…` : escaped;
}

function holdingSection(title: string, rows: Row[]): string[] {
  const cells = rows.map((row) => [row.key, formatCount(row.buffers), formatSize(row.bytes)]);
  return section([title, '  buffers', '  requested'], cells);
}

function section([title = '', ...header]: string[], cells: string[][], right = [1, 2]): string[] {
  if (cells.length === 0) return [];
  return ['', table([[title.padEnd(16), ...header], ...cells], { right, indent: '  ' })];
}
