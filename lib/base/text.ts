// The one place where a user's file becomes text: UTF-8, or UTF-16 with a byte order mark.
import { getEncoding } from 'encoding-sniffer/sniffer';
import { type Chunks, peek } from './chunks';
import { badFile } from './errors';

/** Three bytes hold any mark, and nothing else that could name an encoding. */
const decoderFor = (head: Buffer) =>
  new TextDecoder(getEncoding(head.subarray(0, 3), { defaultEncoding: 'utf-8' }), { fatal: true });

function decoded(path: string, decode: () => string): string {
  try {
    return decode();
  } catch {
    throw badFile(path, 'is not UTF-8, or UTF-16 with a byte order mark. Save it as UTF-8.');
  }
}

export function decodeText(path: string, bytes: Buffer): string {
  return decoded(path, () => decoderFor(bytes).decode(bytes));
}

/** A stream, as UTF-8. Calls `onCut` if it ends inside a character. */
export async function* toUtf8(path: string, stored: Chunks, onCut: () => void): Chunks {
  const [head, chunks] = await peek(stored);
  const decoder = decoderFor(head);
  for await (const chunk of chunks) {
    yield Buffer.from(decoded(path, () => decoder.decode(chunk, { stream: true })));
  }
  try {
    decoder.decode();
  } catch {
    onCut();
  }
}
