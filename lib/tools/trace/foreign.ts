// Files that people give in place of a trace, by their first bytes.

const RECORD = 'Record a trace with VRAMPOOL_TRACE=FILE.';
const NO_HISTORY = `which does not list allocations. ${RECORD}`;
const PLAN = 'For a model, use vrampool plan.';
const FROM_TORCH = 'Give the file from torch.cuda.memory._dump_snapshot';

/* eslint-disable no-control-regex */
const KINDS: readonly (readonly [RegExp, string])[] = [
  [
    /^PK\x03\x04/,
    'a zip archive, such as a workbook or the output of torch.save. ' +
      'Give a CSV trace, or the file from torch.cuda.memory._dump_snapshot.',
  ],
  [/^\xd0\xcf\x11\xe0/, 'an Excel workbook. Save it as CSV.'],
  [/^PAR1/, 'a Parquet file. Save it as CSV.'],
  [/^\x28\xb5\x2f\xfd/, 'compressed with zstd. Unpack it first; only gzip is read.'],
  [/^\xfd7zXZ/, 'compressed with xz. Unpack it first; only gzip is read.'],
  [/^BZh\d/, 'compressed with bzip2. Unpack it first; only gzip is read.'],
  [/^7z\xbc\xaf|^.{257}ustar/s, 'a tar or 7z archive. Unpack it, and give the trace inside.'],
  [/^GGUF/, `a GGUF model. ${PLAN}`],
  [/^.{4}\0\0\0\0\{"/s, `a safetensors model. ${PLAN}`],
  [/^([ -~]\0){8}|^(\0[ -~]){8}/, 'UTF-16 without a byte order mark. Save it as UTF-8.'],
  [/^\x08[\x03-\x0f][\x12\x3a]/, `an ONNX model. ${PLAN}`],
  [/^\s*\{(?!.*"traceEvents").*"(model_type|weight_map)"/s, `a model's config or index. ${PLAN}`],
  [/^SQLite format 3/, `an SQLite database, such as Nsight Systems exports. ${RECORD}`],
  [/^NVIDIA Tegra Profiler Report/, `an Nsight Systems report. ${RECORD}`],
  [/^memray/, `a Memray capture, which is of host memory. ${RECORD}`],
  [/^\{"snapshot":\{"meta"/, `a V8 heap snapshot, which is of JavaScript's memory. ${RECORD}`],
  [/^\[\s*\{\s*"cat"\s*:\s*"Session"/, `an ONNX Runtime profile, ${NO_HISTORY}`],
  [
    /^\[\s*\[\s*\d/,
    `a memory timeline from PyTorch's profiler. Give its export_chrome_trace file.`,
  ],
  [/PyTorch CUDA memory summary/, `the text of torch.cuda.memory_summary(). ${FROM_TORCH}.`],
  [
    /NVIDIA-SMI|memory\.(used|free|total) \[MiB]|NVSMI LOG/,
    `the output of nvidia-smi, ${NO_HISTORY}`,
  ],
  [/RMM LOG BEGIN/, "RMM's debug log. Give the CSV file from rmm.enable_logging()."],
  [/^# (HELP|TYPE) \w+ /m, `Prometheus metrics, a format ${NO_HISTORY}`],
  [/version https:\/\/git-lfs\./, 'a Git LFS pointer. Run `git lfs pull` in its clone.'],
  [
    /^\W*<(!doctype html|html)/i,
    'a web page, such as a report. Give the trace that it was made from.',
  ],
  [/^(\x89PNG|\xff\xd8\xff|%PDF)/, 'a picture or a PDF. Give the trace that it was made from.'],
];
/* eslint-enable no-control-regex */

/** Ends the sentence "The file is". `opening` has one character for each byte. */
export function describeForeign(opening: string): string | undefined {
  return KINDS.find(([pattern]) => pattern.test(opening.slice(0, 4096)))?.[1];
}
