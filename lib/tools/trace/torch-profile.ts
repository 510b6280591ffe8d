// Imports the Chrome trace that PyTorch's profiler exports. With profile_memory=True it has an
// event for each allocation, free and out-of-memory error.
import type { Chunks } from '../../base/chunks';
import { badFile, quote } from '../../base/errors';
import { sum } from '../../base/numbers';
import { formatSize } from '../../base/size';
import type { TraceBuilder } from './builder';
import { JsonItems } from './json-items';
import { limits } from './limits';
import { chooseGpu, type ImportOptions } from './torch-gpus';

const [MEMORY, OUT_OF_MEMORY] = ['[memory]', '[OutOfMemory]'];
const EARLIER = '(before the profile)';
/** c10::DeviceType of the CPU. */
const CPU = 0;

interface MemoryEvent {
  /** Its place among the file's memory events, from 1. */
  line: number;
  time: number;
  /** Undefined for a refusal. */
  address: number | undefined;
  /** Negative for a free. */
  bytes: number;
  /** What the allocator had handed out after it. */
  total: number;
}

interface Device {
  /** -1 for the CPU. */
  index: number;
  events: MemoryEvent[];
}

class Profile {
  readonly devices = new Map<number, Device>();
  hasEvents = false;
  private count = 0;

  constructor(private readonly builder: TraceBuilder) {}

  take(item: Buffer): void {
    this.hasEvents ||= item.includes('"ph"');
    if (!item.includes(MEMORY) && !item.includes(OUT_OF_MEMORY)) return;
    const { builder } = this;
    builder.line = this.count + 1;
    const { name: given, ts, args } = this.parse(item);
    const name = String(given).trim();
    if (name !== MEMORY && name !== OUT_OF_MEMORY) return;
    if (++this.count > limits.profileEvents) {
      builder.fail(`there are more than ${limits.profileEvents} of them, which is the limit`);
    }
    const number = (key: string, fallback?: number): number => {
      const value = (args as Record<string, unknown> | null | undefined)?.[key] ?? fallback;
      const read = typeof value === 'string' && value.trim() ? Number(value) : value;
      if (typeof read === 'number' && Number.isSafeInteger(read)) return read;
      const found = value === undefined ? 'missing' : quote(value);
      return builder.fail(`"${key}" must be a whole number, but it is ${found}`);
    };
    const index = number('Device Type', 1) === CPU ? -1 : number('Device Id', 0);
    const device = this.devices.get(index) ?? { index, events: [] };
    this.devices.set(index, device);
    device.events.push({
      line: this.count,
      time: Number(ts),
      address: name === MEMORY ? number('Addr') : undefined,
      bytes: number('Bytes'),
      total: number('Total Allocated', 0),
    });
  }

  private parse(item: Buffer): Record<string, unknown> {
    try {
      return JSON.parse(item.toString()) as Record<string, unknown>;
    } catch (error) {
      const problem = (error as Error).message.replace(/\s+/g, ' ');
      return this.builder.fail(`its JSON is damaged: ${problem}`);
    }
  }
}

function emit(events: MemoryEvent[], builder: TraceBuilder, { warn }: ImportOptions): void {
  // The file lists each thread's events in turn.
  events.sort((a, b) => a.time - b.time || a.line - b.line);
  const mentioned = new Set<number>();
  const older = events.flatMap(({ address, bytes }) => {
    if (address === undefined || mentioned.has(address)) return [];
    mentioned.add(address);
    return bytes < 0 ? [{ address, bytes: -bytes, stream: 0, tag: EARLIER }] : [];
  });
  // What outlives the profile, such as the weights, shows only in the allocator's total.
  const first = events.find(({ address }) => address !== undefined);
  const atStart = first?.total ? first.total - first.bytes : 0;
  const unseen = atStart - sum(older.map(({ bytes }) => bytes));
  builder.line = 0;
  if (unseen > 0) {
    warn(`${formatSize(unseen)} was in use throughout the profile, and is replayed as one buffer`);
    builder.allocAt({ address: -1, bytes: unseen, stream: 0, tag: EARLIER });
  }
  for (const block of older) builder.allocAt(block);
  for (const { line, address, bytes } of events) {
    builder.line = line;
    if (address === undefined) builder.refused(Math.abs(bytes), 0, '');
    else if (bytes > 0) builder.allocAt({ address, bytes, stream: 0, tag: '' });
    else if (bytes < 0) builder.freeIfLive(address);
  }
}

/** `chunks` is JSON of any kind, in UTF-8. */
export async function importProfile(
  chunks: Chunks,
  builder: TraceBuilder,
  options: ImportOptions,
): Promise<void> {
  const { path, device, warn } = options;
  const [items, profile] = [new JsonItems(), new Profile(builder)];
  for await (const chunk of chunks) {
    for (const item of items.write(chunk)) profile.take(item);
    if (items.pendingBytes > limits.profileEventBytes) {
      throw badFile(path, `has an event over the limit of ${formatSize(limits.profileEventBytes)}`);
    }
  }
  const gpus = [...profile.devices.values()]
    .filter(({ index }) => index >= 0)
    .sort((a, b) => b.events.length - a.events.length);
  const ranOut = ({ events }: Device) => events.some(({ address }) => address === undefined);
  const chosen = chooseGpu(gpus, ranOut, options) ?? profile.devices.get(-1);
  if (!chosen) {
    throw badFile(
      path,
      profile.hasEvents
        ? "is a Chrome trace with no [memory] events. PyTorch's profiler writes them with profile_memory=True."
        : 'is JSON, such as the output of pool.snapshot(), which has no history. ' +
            'Record a trace with VRAMPOOL_TRACE=FILE.',
    );
  }
  if (chosen.index < 0 && device !== undefined) throw badFile(path, 'has nothing for any GPU');
  if (chosen.index < 0) warn("the profile shows no GPU memory, so the CPU's is used");
  if (items.depth > 0) warn('the file is cut short; the whole events before that are used');
  emit(chosen.events, builder, options);
}
