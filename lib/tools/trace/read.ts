// Reads a trace in any of its formats.
import { open } from 'node:fs/promises';
import { type Chunks, peek } from '../../base/chunks';
import { badFile } from '../../base/errors';
import { formatSize } from '../../base/size';
import { toUtf8 } from '../../base/text';
import '../../native/addon'; // It formats the sizes in messages.
import { TraceBuilder } from './builder';
import { CsvReader } from './csv';
import { describeForeign } from './foreign';
import { unzipped } from './gzip';
import { limits } from './limits';
import { importProfile } from './torch-profile';
import { importSnapshot } from './torch-snapshot';
import type { Trace } from './trace';

export interface ReadOptions {
  /** Which GPU of a PyTorch file. By default one that ran out of memory, else the busiest. */
  snapshotDevice?: number;
  withTimes?: boolean;
  onWarning?: (message: string) => void;
  onProgress?: (fraction: number | undefined) => void;
}

/** Protocols 2 and later announce themselves; the two before open with a dictionary or a list. */
const PICKLE = /^(\x80|\([dl]p|[}\]]q)/;
const JSON_START = /^\s*(\{\s*("|$)|\[\s*([[{]|$))/;

/**
 * Reads and checks a CSV trace, RMM's log, or PyTorch's memory snapshot or profile, gzipped or not.
 * A CSV file of any length takes bounded memory.
 */
export async function readTrace(path: string, options: ReadOptions = {}): Promise<Trace> {
  const file = await open(path);
  const stats = await file.stat();
  const stream = file.createReadStream();
  const warn = (problem: string): void => options.onWarning?.(`${path}: ${problem}.`);
  let reader: CsvReader | undefined;
  let opening = '';
  let truncated = false;
  const onCut = (): void => void (truncated = true);

  async function* within(limit: number, chunks: Chunks): Chunks {
    let total = 0;
    for await (const chunk of chunks) {
      total += chunk.length;
      if (Math.max(total, stats.size) > limit) {
        throw badFile(path, `holds more than the limit of ${formatSize(limit)}`);
      }
      // A pipe has no size.
      options.onProgress?.(stats.size > 0 ? stream.bytesRead / stats.size : undefined);
      yield chunk;
    }
  }

  try {
    if (stats.isDirectory()) throw badFile(path, 'is a folder, not a trace');
    const stored = stream[Symbol.asyncIterator]() as Chunks;
    const [head, chunks] = await peek(unzipped(path, stored, onCut));
    opening = head.toString('latin1');
    const importing = { path, device: options.snapshotDevice, warn };
    if (PICKLE.test(opening)) {
      const parts: Buffer[] = [];
      for await (const chunk of within(limits.pickleBytes, chunks)) parts.push(chunk);
      const builder = new TraceBuilder(path, 'snapshot');
      importSnapshot(Buffer.concat(parts.splice(0)), builder, importing);
      return builder.finish();
    }
    const [start, text] = await peek(toUtf8(path, within(limits.csvBytes, chunks), onCut));
    const format = JSON_START.test(start.toString()) ? 'profile' : 'csv';
    const builder = new TraceBuilder(path, format);
    if (format === 'profile') {
      await importProfile(text, builder, importing);
    } else {
      reader = new CsvReader(builder, warn, options.withTimes);
      for await (const chunk of text) reader.write(chunk);
      reader.end(truncated);
    }
    return builder.finish();
  } catch (error) {
    const kind = !reader?.hasHeader && describeForeign(opening);
    throw kind ? badFile(path, `is ${kind}`) : error;
  } finally {
    await file.close();
  }
}
