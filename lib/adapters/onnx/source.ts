// What a session was made from, kept so that the same session can be made again.
import { createHash } from 'node:crypto';
import { closeSync, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { types } from 'node:util';
import type { Fields } from './session-options';

const DATA_FOLDER = 'model_external_initializers_file_folder_path';
/** How protobuf begins the entry that names a tensor's external file, up to the name's length. */
const LOCATION = Buffer.from('\x0a\x08location\x12', 'latin1');

/** Whatever the caller does to the value later leaves the result alone. */
function copyOf(value: unknown): unknown {
  if (types.isUint8Array(value)) return new Uint8Array(value);
  if (Array.isArray(value)) return value.map(copyOf);
  if (typeof value !== 'object' || value === null) return value;
  const copy: Fields = {};
  // The runtime reads inherited options too.
  for (const key in value) copy[key] = copyOf((value as Fields)[key]);
  return copy;
}

/** The names of a model's external data, at any depth. A false match is a file that is not there. */
function externalFilesIn(model: Buffer): Set<string> {
  const names = new Set<string>();
  for (let at = model.indexOf(LOCATION); at >= 0; at = model.indexOf(LOCATION, at)) {
    at += LOCATION.length;
    // A path's length is a varint of at most two bytes.
    const low = model[at++] ?? 0;
    const length = low < 128 ? low : low - 128 + 128 * (model[at++] ?? 0);
    names.add(model.toString('utf8', at, at + length));
  }
  return names;
}

/** It differs once the file has been written, replaced or deleted. */
function stampOf(path: string): string {
  try {
    const { dev, ino, size, mtimeNs, ctimeNs } = statSync(path, { bigint: true });
    return [dev, ino, size, mtimeNs, ctimeNs].join();
  } catch {
    return 'missing';
  }
}

function contentOf(descriptor: number): Buffer {
  const bytes = Buffer.alloc(fstatSync(descriptor).size);
  for (let at = 0, read = 1; at < bytes.length && read > 0; at += read) {
    read = readSync(descriptor, bytes, at, Math.min(bytes.length - at, 2 ** 30), at);
  }
  return bytes;
}

const digestOf = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('hex');

/** It stays open, so that its content outlives a deletion or a replacement. */
interface ModelFile {
  path: string;
  stamp: string;
  descriptor: number;
  digest: string;
}

export class Source {
  private readonly model: ModelFile | Buffer;
  private readonly options: Fields;
  /** The stamps of the external data, by name. */
  private readonly stamps = new Map<string, string>();

  /** @param args Those of the native `loadModel`, before it is called with them. */
  constructor(args: unknown[]) {
    this.options = copyOf(args.at(-1)) as Fields;
    // The first load has written it, and the program may have replaced it since.
    delete this.options.optimizedModelFilePath;
    let bytes: Buffer;
    if (typeof args[0] === 'string') {
      const path = resolve(args[0]);
      const stamp = stampOf(path);
      const descriptor = openSync(path, 'r');
      try {
        bytes = contentOf(descriptor);
      } catch (error) {
        closeSync(descriptor);
        throw error;
      }
      this.model = { path, stamp, descriptor, digest: digestOf(bytes) };
    } else {
      const given = new Uint8Array(...(args as [ArrayBuffer, number, number]));
      this.model = bytes = Buffer.from(given);
    }
    const { externalData } = this.options;
    const inMemory = Array.isArray(externalData) ? (externalData as (Fields | null)[]) : [];
    for (const name of externalFilesIn(bytes)) {
      if (inMemory.some((entry) => entry?.path === name)) continue;
      this.stamps.set(name, stampOf(this.pathOf(name)));
    }
  }

  /** The arguments for `loadModel`. Throws if they would no longer give the same session. */
  arguments(): unknown[] {
    const { model, options } = this;
    const changed = this.changedData();
    if (changed !== undefined) throw new Error(`${changed} has changed or is gone.`);
    if (Buffer.isBuffer(model)) return [model.buffer, model.byteOffset, model.length, options];
    if (stampOf(model.path) === model.stamp) return [model.path, options];

    const bytes = contentOf(model.descriptor);
    if (digestOf(bytes) !== model.digest) throw new Error(`${model.path} has been overwritten.`);
    const extra = { ...(options.extra as Fields), [`session.${DATA_FOLDER}`]: dirname(model.path) };
    return [bytes.buffer, bytes.byteOffset, bytes.length, { ...options, extra }];
  }

  /** After a load with these arguments: whether another program may have changed what it read. */
  changedDuring(args: unknown[]): boolean {
    const { model } = this;
    const byPath = typeof args[0] === 'string' && !Buffer.isBuffer(model);
    return (byPath && stampOf(model.path) !== model.stamp) || this.changedData() !== undefined;
  }

  close(): void {
    if (!Buffer.isBuffer(this.model)) closeSync(this.model.descriptor);
  }

  private changedData(): string | undefined {
    for (const [name, stamp] of this.stamps) {
      if (stampOf(this.pathOf(name)) !== stamp) return this.pathOf(name);
    }
    return undefined;
  }

  /** Where the runtime looks for external data. */
  private pathOf(name: string): string {
    if (!Buffer.isBuffer(this.model)) return resolve(dirname(this.model.path), name);
    const extra = this.options.extra as (Fields & { session?: Fields }) | undefined;
    const folder = extra?.session?.[DATA_FOLDER] ?? extra?.[`session.${DATA_FOLDER}`];
    return resolve(typeof folder === 'string' ? folder : '', name);
  }
}
