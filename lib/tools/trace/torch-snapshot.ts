// Imports the file that torch.cuda.memory._dump_snapshot writes: for each GPU, the blocks that
// were there when it was taken, and a history of the allocator's latest actions.
import { badFile, quote } from '../../base/errors';
import type { Block, TraceBuilder } from './builder';
import { limits } from './limits';
import { isDict, readPickle, type PickleDict, type PickleValue } from './pickle';
import { PickleError } from './pickle-input';
import { tagOfFrames } from './torch-frames';
import { chooseGpu, type ImportOptions } from './torch-gpus';

// prettier-ignore
const KEYS = [
  'segments', 'device_traces', 'device', 'address', 'stream', 'blocks', 'size', 'requested_size',
  'state', 'history', 'real_size', 'action', 'addr', 'frames', 'filename', 'name', 'line',
];

interface Gpu {
  index: number;
  segments: PickleDict[];
  history: PickleDict[];
}

function dicts(list: PickleValue | undefined, name: string): PickleDict[] {
  if (Array.isArray(list) && list.every(isDict)) return list;
  throw new PickleError(`it has no list of ${name}`);
}

function whole(dict: PickleDict, key: string, fallback?: number): number {
  const value = dict[key] ?? fallback;
  if (typeof value === 'number' && Number.isSafeInteger(value) && value >= 0) return value;
  const found = value === undefined ? 'missing' : quote(value);
  throw new PickleError(`"${key}" must be a whole number, but one is ${found}`);
}

/** A handle is only a name, and need not fit a double exactly. */
function streamOf(dict: PickleDict): number {
  return typeof dict.stream === 'number' ? dict.stream : 0;
}

function gpusOf(snapshot: PickleValue): Gpu[] {
  // torch.cuda.memory_snapshot() gives the segments alone.
  const { segments, device_traces: traces } = isDict(snapshot)
    ? snapshot
    : ({ segments: snapshot } as PickleDict);
  const gpus: Gpu[] = [];
  const gpu = (index: number): Gpu => {
    if (index >= limits.snapshotDevices) {
      throw new PickleError(`it has more than the limit of ${limits.snapshotDevices} devices`);
    }
    return (gpus[index] ??= { index, segments: [], history: [] });
  };
  for (const segment of dicts(segments, 'segments')) {
    gpu(whole(segment, 'device', 0)).segments.push(segment);
  }
  if (Array.isArray(traces)) {
    traces.forEach((trace, index) => (gpu(index).history = dicts(trace, 'history entries')));
  }
  return gpus.filter(({ segments, history }) => segments.length + history.length > 0);
}

function gpuOf(snapshot: PickleValue, options: ImportOptions): Gpu {
  const gpus = gpusOf(snapshot).sort(
    (a, b) => b.history.length - a.history.length || b.segments.length - a.segments.length,
  );
  const gpu = chooseGpu(
    gpus,
    ({ history }) => history.some(({ action }) => action === 'oom'),
    options,
  );
  if (!gpu) throw new PickleError('it shows no GPU memory');
  return gpu;
}

function* blocksInUse(segments: PickleDict[]): Generator<Block> {
  let seen = 0;
  for (const segment of segments) {
    let address = whole(segment, 'address');
    for (const block of dicts(segment.blocks, 'blocks')) {
      if (++seen > limits.liveBuffers) {
        throw new PickleError(`it has more than the limit of ${limits.liveBuffers} blocks`);
      }
      const size = whole(block, 'size');
      if (block.state !== 'inactive') {
        // Before PyTorch 2.1, a block's details were in a history of its own.
        const older = Array.isArray(block.history) ? block.history[0] : undefined;
        const details = isDict(older) ? older : block;
        yield {
          address: whole(block, 'address', address),
          bytes: whole(block, 'requested_size', whole(details, 'real_size', size)),
          stream: streamOf(segment),
          tag: tagOfFrames(details.frames),
        };
      }
      address += size;
    }
  }
}

function blockOf(entry: PickleDict, tag: string): Block {
  return {
    address: whole(entry, 'addr'),
    bytes: whole(entry, 'size'),
    stream: streamOf(entry),
    tag,
  };
}

function emit({ segments, history }: Gpu, builder: TraceBuilder): void {
  // Memory is reusable only once its free has completed, but a recording may leave those out.
  const hasCompletions = history.some(({ action }) => action === 'free_completed');
  const isFree = ({ action }: PickleDict): boolean =>
    action === 'free' || action === (hasCompletions ? 'free_completed' : 'free_requested');

  // The history is a ring that may have started late or wrapped. A block is older than the
  // history if the first sign of it is its free, or if there is none and it is still in use.
  const mentioned = new Set<number>();
  const older: Block[] = [];
  for (const entry of history) {
    if (entry.action !== 'alloc' && !isFree(entry)) continue;
    const address = whole(entry, 'addr');
    if (isFree(entry) && !mentioned.has(address)) older.push(blockOf(entry, ''));
    mentioned.add(address);
  }
  for (const block of blocksInUse(segments)) if (!mentioned.has(block.address)) older.push(block);

  for (const block of older.sort((a, b) => a.address - b.address)) builder.allocAt(block);
  history.forEach((entry, index) => {
    builder.line = index + 1;
    if (entry.action === 'alloc') builder.allocAt(blockOf(entry, tagOfFrames(entry.frames)));
    else if (isFree(entry)) builder.freeIfLive(whole(entry, 'addr'));
    else if (entry.action === 'oom') {
      builder.refused(whole(entry, 'size'), streamOf(entry), tagOfFrames(entry.frames));
    }
  });
}

export function importSnapshot(data: Buffer, builder: TraceBuilder, options: ImportOptions): void {
  try {
    const gpu = gpuOf(readPickle(data, KEYS), options);
    if (gpu.history.length === 0) {
      options.warn(
        'the snapshot has no history, so only its live blocks are used; ' +
          'call torch.cuda.memory._record_memory_history() before the workload to get one',
      );
    }
    emit(gpu, builder);
  } catch (error) {
    if (!(error instanceof PickleError)) throw error;
    throw badFile(options.path, `cannot be read as a PyTorch memory snapshot: ${error.message}`);
  }
}
