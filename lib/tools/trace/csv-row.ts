// Splits CSV in UTF-8 into fields without making strings. With Papa Parse or csv-parse in its place,
// a replay of a million rows takes at least twice the CPU time.

const TAB = 0x09;
const LF = 0x0a;
const CR = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const HASH = 0x23;
const ZERO = 0x30;

/** One row at a time, as offsets into the bytes that were scanned. */
export class CsvRow {
  delimiter = 0x2c;
  /** The number of fields. A comment has one. */
  width = 0;
  /** The row ended with a line break, not with the end of the bytes. */
  terminated = false;
  /** The bytes ended inside quotes. */
  open = false;
  comment = false;
  /** Line breaks inside quotes. */
  innerLines = 0;

  private data: Buffer = Buffer.alloc(0);
  private readonly starts: number[] = [];
  private readonly ends: number[] = [];
  private readonly quoted: boolean[] = [];

  /** Reads the row that begins at `from`, and gives the offset after it. */
  scan(data: Buffer, from: number): number {
    this.data = data;
    this.width = this.innerLines = 0;
    this.open = false;
    this.comment = data[from] === HASH;
    const delimiter = this.comment ? LF : this.delimiter;
    const end = data.length;
    for (let at = from; ; at++) {
      let start = at;
      while (at < end && data[at] === SPACE) at++;
      const quoted = at < end && data[at] === QUOTE;
      if (quoted) at = this.skipQuoted((start = at));
      let byte = 0;
      for (; at < end; at++) {
        byte = data[at] ?? 0;
        if (byte === delimiter || byte === LF || byte === CR) break;
      }
      this.starts[this.width] = start;
      this.ends[this.width] = at;
      this.quoted[this.width++] = quoted;
      this.terminated = at < end;
      if (at >= end) return end;
      if (byte === LF) return at + 1;
      if (byte === CR) return data[at + 1] === LF ? at + 2 : at + 1;
    }
  }

  /** A field without its quotes or the spaces outside them; empty if the row lacks it. */
  text(field: number): string {
    if (this.isBare(field)) return '';
    const text = this.data.toString('utf8', this.starts[field], this.ends[field]).trim();
    if (!this.quoted[field]) return text;
    return text.slice(1, text.endsWith('"') ? -1 : undefined).replaceAll('""', '"');
  }

  /** The field is absent, or has not a single byte. */
  isBare(field: number): boolean {
    return field < 0 || field >= this.width || this.starts[field] === this.ends[field];
  }

  isBlank(): boolean {
    for (let field = 0; field < this.width; field++) if (this.text(field) !== '') return false;
    return true;
  }

  /** Whether the field is exactly these bytes. */
  is(field: number, word: Uint8Array): boolean {
    const start = this.starts[field] ?? 0;
    if (field >= this.width || this.ends[field] !== start + word.length) return false;
    for (let at = 0; at < word.length; at++) if (this.data[start + at] !== word[at]) return false;
    return true;
  }

  /** The value of a field of 1 to 15 plain digits, or -1. */
  digits(field: number): number {
    if (this.isBare(field)) return -1;
    const start = this.starts[field] ?? 0;
    const end = this.ends[field] ?? 0;
    if (end - start > 15) return -1;
    let value = 0;
    for (let at = start; at < end; at++) {
      const digit = (this.data[at] ?? 0) - ZERO;
      if (digit < 0 || digit > 9) return -1;
      value = value * 10 + digit;
    }
    return value;
  }

  private skipQuoted(opening: number): number {
    const { data } = this;
    for (let at = opening + 1; at < data.length; at++) {
      if (data[at] === LF) this.innerLines++;
      else if (data[at] === QUOTE && data[++at] !== QUOTE) return at;
    }
    this.open = true;
    return data.length;
  }
}

/** Comma, semicolon, tab and bar. */
export const DELIMITERS = [0x2c, 0x3b, TAB, 0x7c] as const;

/** A CR at the very end may be half of a CRLF, so its row has to wait for the next bytes. */
export function endsInsideLineBreak(data: Buffer, offset: number): boolean {
  return offset === data.length && data[offset - 1] === CR;
}
