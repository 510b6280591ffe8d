// The models that a folder holds, by the names of its files.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { badFile } from '../../base/errors';
import { decodeText } from '../../base/text';
import { listed } from '../architecture';
import type { Format } from '../model';
import { accessing, allParts, PART_NAME, referredPath, withFile } from './file';

export const WEIGHTS = /\.(safetensors|gguf|onnx)$/i;
export const INDEX = /\.safetensors\.index(\.\w+)?\.json$/i;
const MAX_DEPTH = 2;
const MAX_ENTRIES = 20_000;

/** How exports mark an ONNX file's precision, as in `model_q4f16.onnx`. */
const ONNX_NAME = /^(.+?)(?:[_.-]((?:[bf][fp]\d\d|q?u?int\d|quantized|q\d|bnb4|O\d).*))?\.onnx$/i;
/** The files of a model that is exported in pieces. */
const ONNX_PIECE =
  /encoder|decoder|denoiser|embed_tokens|_embeds$|_decode$|_head$|^language_model$/;
const UNMERGED = /^decoder(_with_past)?_model$/;

/** Files that are loaded together. */
export interface Candidate {
  format: Format;
  /** Each stands for all of its shards. The first describes the model. */
  paths: string[];
  /** Of an ONNX export: `fp16`, `q4` and so on. */
  precision?: string;
}

export function namesIn(folder: string): string[] {
  return accessing(folder, () => readdirSync(folder))
    .filter((name) => !name.startsWith('.'))
    .sort();
}

/** A model's folder in the Hugging Face cache holds its files in a snapshot. */
export function snapshotOf(folder: string): string {
  const [snapshots, main] = [join(folder, 'snapshots'), join(folder, 'refs', 'main')];
  if (!existsSync(snapshots) || namesIn(folder).some((name) => WEIGHTS.test(name))) return folder;
  if (existsSync(main)) {
    const revision = withFile(main, (file) =>
      decodeText(main, file.read(Math.min(file.size, 256))),
    );
    return referredPath(join(snapshots, 'main'), revision.trim());
  }
  const [only, ...others] = namesIn(snapshots);
  if (only === undefined || others.length === 0) return only ? join(snapshots, only) : folder;
  throw badFile(snapshots, `holds several revisions. Name one: ${listed([only, ...others])}`);
}

/** The weights files and shard indexes in a folder and those just below it. */
export function weightsIn(root: string): string[] {
  const found: string[] = [];
  let entries = 0;
  const visit = (folder: string, depth: number): void => {
    for (const name of namesIn(folder)) {
      if (++entries > MAX_ENTRIES && depth > 0) return;
      const path = join(folder, name);
      if (WEIGHTS.test(name) || INDEX.test(name)) found.push(path);
      else if (depth < MAX_DEPTH && name !== 'node_modules') {
        try {
          if (statSync(path).isDirectory()) visit(path, depth + 1);
        } catch {
          // A broken link or a closed folder holds nothing that a runtime could load.
        }
      }
    }
  };
  visit(root, 0);
  return found;
}

/** What a GGUF file is, by its first keys, which say so. */
function roleOf(path: string): 'projector' | 'adapter' | 'model' {
  let opening = '';
  try {
    opening = withFile(path, (file) => file.opening(256)).replace(/[^!-~]/g, '');
  } catch {
    // Reading it in full will say what is wrong.
  }
  if (/mmproj/i.test(basename(path)) || opening.includes('architectureclip')) return 'projector';
  return opening.includes('general.typeadapter') ? 'adapter' : 'model';
}

/** The projectors among the files, with the 16-bit ones, which llama.cpp's tools prefer, first. */
export function projectorsIn(paths: string[]): string[] {
  const rank = (path: string): number => (/[^b]f16/i.test(basename(path)) ? 0 : 1);
  return paths
    .filter((path) => /\.gguf$/i.test(path) && roleOf(path) === 'projector')
    .sort((a, b) => rank(a) - rank(b));
}

/** For the ONNX files of one folder. */
export function onnxCandidates(paths: string[]): Candidate[] {
  const files = paths.map((path) => {
    const [, stem = '', precision = 'fp32'] = ONNX_NAME.exec(basename(path)) ?? [];
    return { path, stem, precision };
  });
  const stems = new Set(files.map(({ stem }) => stem));
  const hasDecoder = [...stems].some((stem) => stem.startsWith('decoder_model'));
  const isPiece = (stem: string): boolean =>
    stem === 'model'
      ? !hasDecoder
      : ONNX_PIECE.test(stem) && !(UNMERGED.test(stem) && stems.has('decoder_model_merged'));
  const rank = (stem: string): number => (/^(language_)?model$|^decoder/.test(stem) ? 0 : 1);
  const pieces = [...stems].filter(isPiece).sort((a, b) => rank(a) - rank(b));
  // A piece that was not exported in a precision is loaded in the one that there is.
  const pathOf = (stem: string, precision: string): string[] => {
    const own = files.filter((file) => file.stem === stem);
    const at = (wanted: string) => own.find((file) => file.precision === wanted);
    return [at(precision) ?? at('fp32') ?? own[0]].flatMap((file) => file?.path ?? []);
  };
  return files
    .filter(({ stem }) => stem === pieces[0] || !(isPiece(stem) || UNMERGED.test(stem)))
    .map(({ path, stem, precision }) => {
      const others = stem === pieces[0] ? pieces.slice(1) : [];
      const paths = [path, ...others.flatMap((piece) => pathOf(piece, precision))];
      return { format: 'onnx', paths, precision };
    });
}

function wholeFiles(paths: string[]): string[] {
  const byName = new Map(paths.map((path) => [path.replace(PART_NAME, '$3'), path]));
  return [...byName.values()].map((path) => allParts(path)[0] ?? path);
}

/** For the files of one folder. */
function candidatesOf(paths: string[]): Candidate[] {
  const named = (pattern: RegExp): string[] => paths.filter((path) => pattern.test(basename(path)));
  const indexes = named(INDEX);
  const loose = named(indexes.length ? /^(model|consolidated)\.safetensors$/ : /\.safetensors$/i);
  const models = loose.filter((path) => !basename(path).startsWith('adapter_model'));
  const safetensors = [...wholeFiles(models.length + indexes.length ? models : loose), ...indexes];
  const ggufs = wholeFiles(named(/\.gguf$/i));
  const ggufModels = ggufs.filter((path) => roleOf(path) === 'model');
  const alone = (format: Format) => (path: string) => ({ format, paths: [path] });
  return [
    ...onnxCandidates(named(/\.onnx$/i)),
    ...(ggufModels.length > 0 ? ggufModels : ggufs).map(alone('gguf')),
    ...safetensors.map(alone('safetensors')),
  ];
}

/** `paths` are what `weightsIn(root)` gave. */
export function candidatesIn(root: string, paths: string[]): Candidate[] {
  const folders = [...new Set(paths.map(dirname))];
  const byFolder = folders.map((folder) =>
    candidatesOf(paths.filter((path) => dirname(path) === folder)),
  );
  // diffusers and sentence-transformers keep a model's modules in folders, which a file lists.
  const isPipeline = existsSync(join(root, 'model_index.json'));
  if (!isPipeline && !existsSync(join(root, 'modules.json'))) return byFolder.flat();
  const isModule = (folder: string): boolean =>
    dirname(folder) === join(root, '.') && (isPipeline || /^\d+_/.test(basename(folder)));
  const isSafetensors = ({ format }: Candidate) => format === 'safetensors';
  const modules = byFolder
    .filter((_, index) => isModule(folders[index] ?? ''))
    .flatMap((some) =>
      some
        .filter(isSafetensors)
        .map((each) => each.paths[0] ?? '')
        .sort((a, b) => a.length - b.length)
        .slice(0, 1),
    );
  const rest = byFolder.filter((_, index) => !isModule(folders[index] ?? '')).flat();
  if (isPipeline && modules.length > 0) return [{ format: 'safetensors', paths: modules }, ...rest];
  return rest.map((each) =>
    isSafetensors(each) ? { ...each, paths: [...each.paths, ...modules] } : each,
  );
}
