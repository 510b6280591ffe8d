import { makeError } from '../base/errors';
import { parseSize } from '../base/size';

/** The offset in bytes, if `bytes` from there lie within the `size` of what `whole` names. */
export function offsetWithin(
  offset: unknown,
  bytes: number,
  size: number,
  whole: string,
  action = 'copy',
): number {
  const start = parseSize(offset, 'offset');
  if (start <= size && bytes <= size - start) return start;
  const range = `A ${action} of ${bytes} bytes at offset ${start}`;
  throw makeError('INVALID_ARGUMENT', `${range} is out of bounds for ${whole} of ${size} bytes.`);
}
