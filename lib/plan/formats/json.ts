// JSON as Python and text editors write it, within bounds.
import { badFile } from '../../base/errors';
import { formatSize } from '../../base/size';
import { decodeText } from '../../base/text';
import { withFile } from './file';

const MAX_FILE_BYTES = 64 * 2 ** 20;
const MAX_DEPTH = 64;
/** JSON.parse spends a minute and gigabytes on 100 MB of empty arrays. A tensor takes 8 parts. */
const MAX_PARTS = 2_000_000;

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function isCount(value: unknown): value is number {
  return typeof value === 'number' && Number.isSafeInteger(value) && value >= 0;
}

/** Checks the limits, and turns Python's NaN and Infinity, which real configs hold, into null. */
function prepare(text: string, path: string): string {
  const token = /\\.|["[\]{}]|-?Infinity|NaN/g;
  let prepared = '';
  let copied = 0;
  let depth = 0;
  let marks = 0;
  let inString = false;
  for (let match; (match = token.exec(text));) {
    const [found] = match;
    if (found === '"') inString = !inString;
    else if (inString || found.startsWith('\\')) continue;
    else if (found === '[' || found === '{') depth++;
    else if (found === ']' || found === '}') depth--;
    else {
      prepared += `${text.slice(copied, match.index)}null`;
      copied = token.lastIndex;
    }
    if (++marks > 2 * MAX_PARTS) {
      throw badFile(path, `has more strings, arrays and objects than the limit of ${MAX_PARTS}`);
    }
    if (depth > MAX_DEPTH) throw badFile(path, `nests deeper than the limit of ${MAX_DEPTH}`);
  }
  return prepared + text.slice(copied);
}

export function parseObject(text: string, path: string): JsonObject {
  const prepared = prepare(text, path);
  let value: unknown;
  try {
    value = JSON.parse(prepared);
  } catch (error) {
    throw badFile(
      path,
      `holds damaged or incomplete JSON: ${(error as Error).message.replace(/\s+/g, ' ')}`,
    );
  }
  if (!isObject(value)) throw badFile(path, 'must hold a JSON object');
  return value;
}

export function readJsonFile(path: string): JsonObject {
  return withFile(path, (file) => {
    if (file.size > MAX_FILE_BYTES) {
      throw file.error(`is larger than the limit of ${formatSize(MAX_FILE_BYTES)} for JSON`);
    }
    const text = decodeText(path, file.read(file.size));
    if (/^.?\0/s.test(text))
      throw file.error('is binary, or UTF-16 without a byte order mark. Save it as UTF-8.');
    return parseObject(text, path);
  });
}
