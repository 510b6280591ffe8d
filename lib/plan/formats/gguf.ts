// A GGUF model, in one file or split. The first part's metadata describes the architecture.
import { normalize } from 'node:path';
import { badFile } from '../../base/errors';
import { largest, sum } from '../../base/numbers';
import { formatSize } from '../../base/size';
import type { Model, Tensor } from '../model';
import { allParts, withFile } from './file';
import { ggufArchitecture, workBytesOf } from './gguf-cache';
import { readGgufHeader, type GgufHeader } from './gguf-header';

const EMBEDDING = 'token_embd.weight';
/** Rows of these are looked up on the host, wherever the layers are. */
const INPUT_TABLES = /^((per_layer_)?token_embd|position_embd|token_types|value_embd)\.weight$/;

function placed(tensors: Tensor[], hasOutput: boolean): Tensor[] {
  // Without an output matrix of its own, a model has a copy of its embedding on the GPU.
  const tied = hasOutput && !tensors.some(({ name }) => name === 'output.weight');
  return tensors.map((tensor) => ({
    ...tensor,
    onHost: INPUT_TABLES.test(tensor.name) && !(tied && tensor.name === EMBEDDING),
  }));
}

function readParts(path: string): GgufHeader & { files: string[] } {
  const files = allParts(path);
  const headers = files.map((part) => withFile(part, readGgufHeader));
  const tensors = headers.flatMap((header) => header.tensors);
  const metadata = headers[0]?.metadata ?? new Map<string, unknown>();

  const parts = metadata.get('split.count');
  // Merging a split model leaves a count of 0.
  if (typeof parts === 'number' && parts > 0) {
    if (parts !== files.length) {
      throw badFile(
        path,
        `is one of ${parts} parts, which must keep names that end like ` +
          `-00001-of-${String(parts).padStart(5, '0')}.gguf`,
      );
    }
    const expected = metadata.get('split.tensors.count');
    if (typeof expected === 'number' && expected !== tensors.length) {
      throw badFile(
        path,
        `and its other parts hold ${tensors.length} tensors, not ${expected}. ` +
          'Download them all from one revision.',
      );
    }
  }
  return { files, metadata, tensors };
}

/** The first of the projectors that makes tokens of the model's width, or does not say. */
function projectorOf(paths: readonly string[], width: unknown, notes: string[]) {
  for (const path of paths) {
    try {
      const { metadata, tensors } = withFile(path, readGgufHeader);
      const made = metadata.get('clip.vision.projection_dim');
      if (made && width && made !== width) continue;
      const size = formatSize(sum(tensors.map(({ bytes }) => bytes)));
      notes.push(`The weights include ${size} for ${path}, which only images and sound need.`);
      return { path, tensors: tensors.map((each) => ({ ...each, name: 'projector' })) };
    } catch (error) {
      notes.push(`A projector is not counted: ${(error as Error).message}`);
    }
  }
  return undefined;
}

export function readGguf(path: string, projectors: readonly string[]): Model {
  const { files, metadata, tensors: own } = readParts(path);
  const architecture = ggufArchitecture(files[0] ?? path, metadata);
  const name = architecture.name ?? '';
  const width = metadata.get(`${name}.embedding_length`);
  const notes: string[] = [];
  if (metadata.get('general.type') === 'adapter') {
    notes.push('This is an adapter. The model that it changes is not counted.');
  }
  const others = projectors.filter((each) => each !== normalize(path));
  const isEncoder = architecture.cache?.layers.length === 0;
  const projector = isEncoder ? undefined : projectorOf(others, width, notes);
  const hasOutput = !name.includes('bert');
  const tensors = [...placed(own, hasOutput), ...(projector?.tensors ?? [])];
  const sizes = tensors.map((tensor) => tensor.bytes);
  const embedding = own.find((tensor) => tensor.name === EMBEDDING)?.parameters ?? 0;
  const vocabulary = hasOutput && Number(width) > 0 ? Math.ceil(embedding / Number(width)) : 0;
  return {
    format: 'gguf',
    files: projector ? [...files, projector.path] : files,
    weightBytes: sum(sizes),
    tensors,
    // The file is mapped, so the kernel can drop each tensor's pages once it has been copied.
    stagingBytes: largest(sizes),
    dtype: 'fp16',
    architecture,
    workBytes: workBytesOf(metadata, name, vocabulary),
    notes,
  };
}
