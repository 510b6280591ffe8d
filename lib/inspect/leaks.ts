import { writeSync } from 'node:fs';
import { dirname, sep } from 'node:path';
import { isOutOfMemory, quote, warn } from '../base/errors';
import { sum } from '../base/numbers';
import { formatSize } from '../base/size';
import type { BufferTracker } from '../pool/link';

interface Allocation {
  readonly bytes: number;
  readonly tag: string | undefined;
  readonly stack: string;
  /** A model's, which frees it at its unload. So it is no leak, and may be off the device. */
  readonly resident: boolean;
  /** The garbage collector took the buffer's object, so nothing can free it any more. */
  dropped: boolean;
}

const STACK_FRAMES = 8;
const LIBRARY_FRAMES = 8;
const MAX_SITES = 5;

const openTrackers = new Set<LeakTracker>();

/** With `debug`: remembers where each of a thread's live buffers was allocated. */
export class LeakTracker implements BufferTracker {
  /** By buffer index. A Map is slow where one key is set and deleted again beside many others. */
  private readonly live: (Allocation | undefined)[] = [];
  private readonly warnedStacks = new Set<string>();
  private readonly registry = new FinalizationRegistry<Allocation>((allocation) => {
    this.onCollected(allocation);
  });

  /** `forModel` tells whether what the running code allocates stays with a model. */
  constructor(private readonly forModel: () => boolean) {
    if (openTrackers.size === 0) process.on('exit', reportAtExit);
    openTrackers.add(this);
  }

  track(buffer: { byteLength: number }, index: number, tag: string | undefined): void {
    const allocation = {
      bytes: buffer.byteLength,
      tag,
      stack: callerStack(),
      resident: this.forModel(),
      dropped: false,
    };
    this.live[index] = allocation;
    this.registry.register(buffer, allocation, allocation);
  }

  forget(index: number, intact: boolean): void {
    const allocation = this.live[index];
    if (!allocation) return;
    this.live[index] = undefined;
    this.registry.unregister(allocation);
    if (!intact) warn(`Something wrote past the end of ${describe([allocation])}`);
  }

  /** Runs `alloc`, and adds to an out-of-memory error where the live buffers came from. */
  explainingShortage(alloc: () => void): void {
    try {
      alloc();
    } catch (error) {
      const sites = this.sites();
      if (isOutOfMemory(error) && sites !== '') {
        const message = `${error.message}\nThis thread holds:\n${sites}`;
        error.stack = error.stack?.replace(error.message, () => message);
        error.message = message;
      }
      throw error;
    }
  }

  /** Says what is still allocated, if anything is. */
  report(moment: string): string | undefined {
    const sites = this.sites();
    return sites === '' ? undefined : `Not freed ${moment}:\n${sites}`;
  }

  close(): void {
    const report = this.report('when the pool closed');
    if (report !== undefined) warn(report);
    for (const index of this.live.keys()) this.forget(index, true);
    openTrackers.delete(this);
    if (openTrackers.size === 0) process.off('exit', reportAtExit);
  }

  private onCollected(allocation: Allocation): void {
    allocation.dropped = true;
    if (this.warnedStacks.has(allocation.stack)) return;
    this.warnedStacks.add(allocation.stack);
    warn(`A buffer is lost until its pool closes: ${describe([allocation])}`);
  }

  /** The places in the code that hold the most bytes. */
  private sites(): string {
    const byStack = new Map<string, Allocation[]>();
    for (const allocation of this.live) {
      if (!allocation || allocation.resident) continue;
      const site = byStack.get(allocation.stack);
      if (site) site.push(allocation);
      else byStack.set(allocation.stack, [allocation]);
    }
    const sites = [...byStack.values()].sort((a, b) => totalBytes(b) - totalBytes(a));
    const lines = sites.slice(0, MAX_SITES).map(describe);
    if (sites.length > MAX_SITES) {
      const rest = formatSize(totalBytes(sites.slice(MAX_SITES).flat()));
      lines.push(`${rest} from ${String(sites.length - MAX_SITES)} other places`);
    }
    return lines.join('\n');
  }
}

function totalBytes(allocations: Allocation[]): number {
  return sum(allocations.map(({ bytes }) => bytes));
}

function describe(site: Allocation[]): string {
  const { tag, stack } = site[0] as Allocation;
  const dropped = site.filter((allocation) => allocation.dropped).length;
  return [
    `${formatSize(totalBytes(site))} in ${String(site.length)} buffer${site.length > 1 ? 's' : ''}`,
    tag && site.every((allocation) => allocation.tag === tag) ? ` tagged ${quote(tag)}` : '',
    dropped > 0 ? `, ${String(dropped)} dropped without a free` : '',
    `, allocated\n${stack}`,
  ].join('');
}

// As text, because a captured stack keeps its frames' objects alive, and maybe the buffer.
function callerStack(): string {
  const limit = Error.stackTraceLimit;
  Reflect.set(Error, 'stackTraceLimit', STACK_FRAMES + LIBRARY_FRAMES);
  const { stack } = new Error();
  Reflect.set(Error, 'stackTraceLimit', limit);
  return String(stack)
    .split('\n')
    .slice(1)
    .filter(
      (frame) => !frame.includes(dirname(__dirname) + sep) && !frame.endsWith('(<anonymous>)'),
    )
    .slice(0, STACK_FRAMES)
    .join('\n');
}

// A process warning would come on a later tick, and there is none.
function reportAtExit(): void {
  for (const tracker of openTrackers) {
    const report = tracker.report('at exit');
    try {
      if (report !== undefined) writeSync(2, `vrampool: ${report}\n`);
    } catch {
      return; // Standard error is closed or full, which must not change the exit code.
    }
  }
}
