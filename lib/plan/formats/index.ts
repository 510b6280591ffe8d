// From the path that a user gives to the model that is planned.
import { existsSync, statSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { badFile, quote } from '../../base/errors';
import { largest, sum } from '../../base/numbers';
import { formatSize } from '../../base/size';
import { listed } from '../architecture';
import { architectureOf } from '../config';
import type { Model } from '../model';
import type { Wishes } from '../options';
import type { MemoryPlan } from '../types';
import { accessing, withFile } from './file';
import * as folders from './folder';
import { readGguf } from './gguf';
import { readJsonFile } from './json';
import { readOnnx } from './onnx';
import { readSafetensors, readSafetensorsIndex } from './safetensors';
import { isNamed, preferred, type Variant } from './variants';

const PYTORCH = /\.(bin|pt|pth|ckpt)$/i;
const FORMATS = 'safetensors, GGUF or ONNX';
const MAX_VARIANTS = 100;

export interface Found {
  model: Model;
  variants: MemoryPlan['variants'];
  /** The `variant` option chose it. */
  named?: boolean;
}

function withSizes(paths: string[], folder: string): string {
  const sizeOf = (path: string) => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  return listed(paths.map((path) => `${relative(folder, path)} (${formatSize(sizeOf(path))})`));
}

/** A config tells the cache, and nothing else. */
function withoutWeights(path: string, hint: string): Model | undefined {
  const architecture = architectureOf({ path, values: readJsonFile(path) });
  if (!architecture.cache && !architecture.name) return undefined;
  const notes = [`The weights are missing, so only the cache is counted${hint || '.'}`];
  const nothing = { files: [], weightBytes: 0, tensors: [], stagingBytes: 0 };
  return { format: 'safetensors', ...nothing, architecture, notes };
}

function readJson(path: string): Model {
  const values = readJsonFile(path);
  const isIndex = 'weight_map' in values || folders.INDEX.test(path);
  return (isIndex ? undefined : withoutWeights(path, '')) ?? readSafetensorsIndex(path, values);
}

function readFile(path: string, projectors: string[]): Model {
  if (/\.json$/i.test(path)) return readJson(path);
  if (/\.onnx$/i.test(path)) return readOnnx(path);
  // Ollama and the Hugging Face cache keep files under their hashes, so the content decides.
  const opening = withFile(path, (file) => file.opening());
  if (opening.startsWith('GGUF') || /\.gguf$/i.test(path)) return readGguf(path, projectors);
  if (opening.slice(4, 9) === '\0\0\0\0{' || folders.WEIGHTS.test(path))
    return readSafetensors(path);
  const hint = PYTORCH.test(path) ? '. If it is a PyTorch checkpoint, convert it first.' : '';
  throw badFile(path, `is not a ${FORMATS} file${hint}`);
}

function readPiece(path: string, projectors: string[]): Model {
  const model = readFile(path, projectors);
  if (model.weightBytes === 0 && model.files.length > 0) throw badFile(path, 'holds no weights');
  return model;
}

function readTogether(first: string, others: string[], projectors: string[]): Model {
  const main = readPiece(first, projectors);
  const all = [main, ...others.map((path) => readPiece(path, []))];
  // A later piece may be the one that is handed the cache.
  const sized = all.find(({ architecture }) => architecture.cache?.elementBytes) ?? main;
  return {
    ...main,
    architecture: sized.architecture,
    files: all.flatMap(({ files }) => files),
    weightBytes: sum(all.map(({ weightBytes }) => weightBytes)),
    tensors: all.flatMap(({ tensors }) => tensors),
    stagingBytes: largest(all.map(({ stagingBytes }) => stagingBytes)),
    notes: [...new Set(all.flatMap(({ notes }) => notes))],
  };
}

function readVariant(candidate: folders.Candidate, root: string, projectors: string[]): Variant {
  const [first = '', ...others] = candidate.paths;
  const isPipeline =
    others.length > 0 &&
    existsSync(join(root, 'model_index.json')) &&
    candidate.format === 'safetensors';
  const name = isPipeline ? 'model_index.json' : relative(root, first);
  try {
    const near = projectors.filter((path) =>
      [dirname(first), dirname(dirname(first))].includes(dirname(path)),
    );
    const model = readTogether(first, others, near);
    if (isPipeline) model.architecture = { name: 'diffusers', cache: { layers: [] }, notes: [] };
    return { ...candidate, name, model };
  } catch (error) {
    return { ...candidate, name, error: error as Error };
  }
}

function readEmptyFolder(folder: string): Model {
  const names = folders.namesIn(folder);
  const checkpoints = names.filter((name) => PYTORCH.test(name)).map((name) => join(folder, name));
  const hint = checkpoints.length
    ? `. Convert the PyTorch checkpoint to safetensors: ${withSizes(checkpoints, folder)}.`
    : '';
  const model = names.includes('config.json') && withoutWeights(join(folder, 'config.json'), hint);
  if (!model) throw badFile(folder, `holds no ${FORMATS} file${hint}`);
  return model;
}

function readFolder(root: string, wishes: Wishes): Found {
  const paths = folders.weightsIn(root);
  const candidates = folders.candidatesIn(root, paths);
  if (candidates.length > MAX_VARIANTS) {
    throw badFile(root, `holds more than ${MAX_VARIANTS} models. Name one of them`);
  }
  const projectors = folders.projectorsIn(paths);
  const variants = candidates.map((candidate) => readVariant(candidate, root, projectors));
  const named = variants.filter((variant) => isNamed(variant, wishes.variant));
  const ranked = preferred(named.length > 0 ? named : variants, root, wishes);
  const chosen = ranked.find((variant) => variant.model);
  if (!chosen?.model) {
    if (ranked[0]?.error) throw ranked[0].error;
    return { model: readEmptyFolder(root), variants: [] };
  }

  const { model } = chosen;
  if (variants.length > 1 && named.length !== 1) {
    model.notes.unshift(
      `The folder holds ${variants.length} variants, and ${chosen.name} was planned. ` +
        'Choose another with variant (--variant).',
    );
  }
  const failed = ranked[0]?.error;
  if (failed) model.notes.push(`${quote(ranked[0]?.name)} was passed over: ${failed.message}`);
  const known = new Set(variants.flatMap((each) => [...each.paths, ...(each.model?.files ?? [])]));
  const strays = paths.filter((path) => !known.has(path) && !path.endsWith('.onnx'));
  if (strays.length > 0) model.notes.push(`These are not counted: ${withSizes(strays, root)}.`);
  return {
    model,
    named: named.length > 0,
    variants: variants.map((each) => ({
      name: each.name,
      format: each.format,
      weightBytes: each.model?.weightBytes ?? null,
      planned: each === chosen,
    })),
  };
}

/** One file, with what is loaded beside it counted or named. */
function readNamedFile(path: string): Model {
  const folder = dirname(path);
  const extension = /\.(gguf|onnx)$/i.exec(path)?.[0];
  const siblings = (extension && existsSync(path) ? folders.namesIn(folder) : [])
    .filter((name) => name.endsWith(extension ?? ''))
    .map((name) => join(folder, name));
  const model = readPiece(path, folders.projectorsIn(siblings));
  if (model.format !== 'onnx') return model;
  const own = join(folder, basename(path));
  const whole = folders.onnxCandidates(siblings).find(({ paths }) => paths.includes(own));
  const others = whole?.paths.filter((each) => each !== own) ?? [];
  if (others.length > 0) {
    model.notes.push(
      `It is loaded with ${withSizes(others, folder)}. Plan the folder to count them.`,
    );
  } else if (model.architecture.cache?.perInputToken) {
    model.notes.push('An encoder-decoder is often several ONNX files. Only this one is counted.');
  }
  return model;
}

/** `path` is a folder, a weights file, one of its parts, a shard index or a config.json. */
export function readModel(path: string, wishes: Wishes): Found {
  if (accessing(path, () => statSync(path)).isDirectory()) {
    return readFolder(folders.snapshotOf(join(path, '.').replace(/(.)\/$/, '$1')), wishes);
  }
  if (basename(path) === 'config.json') return readFolder(dirname(join(path)), wishes);
  return { model: readNamedFile(path), variants: [] };
}
