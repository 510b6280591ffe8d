// Reads the CSV trace format, or RMM's log, a chunk at a time.
import { quote } from '../../base/errors';
import { namesModel, Op, opensBudget } from './batch';
import type { TraceBuilder } from './builder';
import { CsvRow, DELIMITERS, endsInsideLineBreak } from './csv-row';
import { mayBeRounded, parseWholeNumber, unescapeTag } from './csv-values';
import { limits } from './limits';

/** Each column's position, or -1. */
type Columns = Record<'op' | 'id' | 'bytes' | 'stream' | 'tag', number> & { ofRmm: boolean };

const OP_NAMES = Object.keys(Op);
const OWN_COLUMNS = { op: 'op', id: 'id', bytes: 'bytes' } as const;
/** RMM's logging_resource_adaptor writes Thread,Time,Action,Pointer,Size,Stream. */
const RMM_COLUMNS = { op: 'action', id: 'pointer', bytes: 'size' } as const;
const RMM_ACTIONS = ['allocate', 'allocate failure', 'free'];
const ALLOC = Buffer.from('alloc');
const FREE = Buffer.from('free');
/** It would pass for a comment. */
const SPREADSHEET_ERROR = /^#(N\/A|[A-Z/0]+[!?])/;
const MAX_FILE_WARNINGS = 4;

function isSized(op: Op): boolean {
  return opensBudget(op) || op === Op.sleep || op === Op.limit;
}

export class CsvReader {
  private readonly row = new CsvRow();
  private columns: Columns | undefined;
  private headerWidth = 0;
  private rest: Buffer = Buffer.alloc(0);
  private skippedLines = 0;
  private firstLine: string | undefined;
  private fileWarnings = 0;
  /** By op, the fewest fields that a whole row has had. */
  private readonly narrowest = OP_NAMES.map(() => Infinity);
  private blankStreams = false;
  private warnedOfRounding = false;
  private strayFrees = 0;

  constructor(
    private readonly builder: TraceBuilder,
    private readonly warn: (problem: string) => void,
    private readonly withTimes = false,
  ) {
    builder.line = 1;
  }

  get hasHeader(): boolean {
    return this.columns !== undefined;
  }

  write(chunk: Buffer): void {
    const { row, builder } = this;
    const data = Buffer.concat([this.rest, chunk]);
    let at = 0;
    while (at < data.length) {
      const next = this.scan(data, at);
      if (next - at > limits.rowBytes) {
        const hint = row.open || row.innerLines > 0 ? '; a quote may not be closed' : '';
        builder.fail(`the row is longer than the limit of ${limits.rowBytes} bytes${hint}`);
      }
      if (!row.terminated || endsInsideLineBreak(data, next)) break;
      this.take();
      builder.line += 1 + row.innerLines;
      at = next;
    }
    this.rest = data.subarray(at);
  }

  /** `truncated` says that the bytes are known to stop early, as a cut gzip stream does. */
  end(truncated: boolean): void {
    let cut = truncated;
    if (this.rest.length > 0) {
      this.scan(this.rest, 0);
      if (this.row.terminated || !(truncated || this.looksCut())) this.take();
      else cut = true;
    }
    if (!this.columns) this.failWithoutHeader();
    if (this.strayFrees > 0) {
      const left = 'buffers from before the log began are left out';
      this.warn(`${left}; it frees ${this.strayFrees} of them`);
    }
    if (cut) {
      const where = `the file is cut short at line ${this.builder.line}`;
      this.warn(`${where}; the whole rows before that are used`);
    }
  }

  private scan(data: Buffer, at: number): number {
    if (this.columns) return this.row.scan(data, at);
    let next = at;
    for (const delimiter of DELIMITERS) {
      this.row.delimiter = delimiter;
      next = this.row.scan(data, at);
      if (this.asHeader()) break;
    }
    return next;
  }

  private asHeader(): Columns | undefined {
    const names = Array.from({ length: this.row.width }, (_, at) =>
      this.row.text(at).toLowerCase(),
    );
    const at = (name: string): number => names.indexOf(name);
    const found = [OWN_COLUMNS, RMM_COLUMNS].find((kind) =>
      Object.values(kind).every((name) => at(name) >= 0),
    );
    if (!found) return undefined;
    const needed = { op: at(found.op), id: at(found.id), bytes: at(found.bytes) };
    return { ...needed, stream: at('stream'), tag: at('tag'), ofRmm: found === RMM_COLUMNS };
  }

  private take(): void {
    const { row, columns } = this;
    const op = columns && this.opOf(columns);
    if (!columns) {
      this.takePreamble();
    } else if (columns.ofRmm) {
      this.takeRmm(columns);
    } else if (op === undefined) {
      this.skip(columns);
    } else {
      this.skippedLines = 0;
      if (row.width < (this.narrowest[op] ?? 0)) this.narrowest[op] = row.width;
      if (op === Op.free) this.builder.free(this.number(columns.id, 'id'));
      else if (op < Op.for) this.takeRequest(op, columns);
      else this.takeHappening(op, columns);
    }
  }

  private takeRmm(columns: Columns): void {
    const { row, builder } = this;
    const action = row.text(columns.op).toLowerCase();
    if (!RMM_ACTIONS.includes(action)) {
      this.skip(columns);
      return;
    }
    this.skippedLines = 0;
    if (row.width > this.headerWidth) this.requireNoSurplus();
    const isDefault = ['', '(nil)'].includes(row.text(columns.stream));
    const bytes = this.number(columns.bytes, 'Size');
    const stream = isDefault ? 0 : this.number(columns.stream, 'Stream');
    const address = (): number => this.number(columns.id, 'Pointer');
    // An empty buffer has no address, and takes no memory.
    if (bytes === 0) return;
    if (action === 'allocate') builder.allocAt({ address: address(), bytes, stream, tag: '' });
    else if (action !== 'free') builder.refused(bytes, stream, '');
    else if (!builder.freeIfLive(address())) this.strayFrees++;
  }

  private takeHappening(op: Op, columns: Columns): void {
    const { row } = this;
    const hasId = op === Op.for ? row.text(columns.id) !== '' : opensBudget(op) || op === Op.end;
    const id = hasId ? this.number(columns.id, 'id') : undefined;
    const bytes = isSized(op) ? this.number(columns.bytes, 'bytes') : 0;
    if (row.width > this.headerWidth) this.requireNoSurplus();
    this.builder.happen(op, id, bytes, unescapeTag(row.text(columns.tag)));
  }

  private takeRequest(op: Op, columns: Columns): void {
    const { row, builder } = this;
    const bytes = this.number(columns.bytes, 'bytes');
    let stream = row.digits(columns.stream);
    if (stream < 0) {
      const blank = row.text(columns.stream) === '';
      this.blankStreams ||= blank;
      stream = blank ? 0 : this.number(columns.stream, 'stream');
    }
    if (row.width > this.headerWidth) this.requireNoSurplus();
    const tag = unescapeTag(row.text(columns.tag));
    if (op === Op.refused) builder.refused(bytes, stream, tag);
    else builder.alloc(this.number(columns.id, 'id'), bytes, stream, tag);
  }

  private takePreamble(): void {
    this.columns = this.asHeader();
    this.headerWidth = this.row.width;
    if (this.columns) return;
    if (!this.row.isBlank()) this.firstLine ??= this.row.text(0);
    if (this.builder.line > limits.linesBeforeHeader) this.failWithoutHeader();
  }

  private failWithoutHeader(): never {
    this.builder.line = 1;
    const found = this.firstLine === undefined ? 'nothing' : quote(this.firstLine);
    const expected = /\b(action|pointer)\b/i.test(this.firstLine ?? '')
      ? "the columns Action, Pointer and Size of RMM's log"
      : 'the header op,id,bytes,stream';
    this.builder.fail(`expected ${expected}, but found ${found}`);
  }

  private opOf(columns: Columns): Op | undefined {
    if (this.row.is(columns.op, ALLOC)) return Op.alloc;
    if (this.row.is(columns.op, FREE)) return Op.free;
    const op = OP_NAMES.indexOf(this.row.text(columns.op).toLowerCase());
    return op < 0 ? undefined : (op as Op);
  }

  /** Passes over a blank row, a comment or a repeated header. */
  private skip(columns: Columns): void {
    const { row, builder } = this;
    if (row.comment) {
      const error = SPREADSHEET_ERROR.exec(row.text(0))?.[0];
      if (error) builder.fail(`the row starts with the spreadsheet error ${error}`);
      const time = /^#\s*time:\s*(\d{1,15})/i.exec(row.text(0))?.[1];
      if (time && this.withTimes) builder.time(Number(time));
      if (time) return; // An idle member writes nothing else.
      const warning = /^#\s*warning:\s*(.*?)\.?$/.exec(row.text(0))?.[1];
      if (warning && this.fileWarnings++ < MAX_FILE_WARNINGS) this.warn(warning);
    } else if (!row.isBlank() && this.asHeader()?.op !== columns.op) {
      const [name, words] = columns.ofRmm ? ['Action', RMM_ACTIONS] : ['op', OP_NAMES];
      builder.fail(
        `${name} must be one of ${words.join(', ')}, not ${quote(row.text(columns.op))}`,
      );
    }
    if (++this.skippedLines > limits.skippedLines) {
      builder.fail(`more than ${limits.skippedLines} lines in a row are empty, which is the limit`);
    }
  }

  private number(field: number, name: string): number {
    const plain = this.row.digits(field);
    if (plain >= 0) return plain;
    const text = this.row.text(field);
    if (text === '') this.builder.fail(`${name} is missing`);
    if (!this.warnedOfRounding && mayBeRounded(text)) {
      this.warnedOfRounding = true;
      this.warn(`numbers such as ${text} on line ${this.builder.line} may have been rounded`);
    }
    return (
      parseWholeNumber(text, this.row.delimiter) ??
      this.builder.fail(`${name} must be a whole number from 0 to 2^53 - 1, not ${quote(text)}`)
    );
  }

  /** An unquoted `1,048,576` would otherwise be read as one byte on stream 48. */
  private requireNoSurplus(): void {
    for (let field = this.headerWidth; field < this.row.width; field++) {
      const text = this.row.text(field);
      if (text !== '') this.builder.fail(`the header has no column for ${quote(text)}`);
    }
  }

  /** A last row with no line break is whole if it has all that the rows before it had. */
  private looksCut(): boolean {
    const { row, columns } = this;
    if (!columns || row.comment || row.isBlank()) return false;
    if (row.open) {
      if (this.rest.length < 4 * limits.tagBytes) return true;
      this.builder.fail('a quote is not closed');
    }
    if (columns.ofRmm)
      return row.width < this.headerWidth || /^(0x)?$/.test(row.text(row.width - 1));
    const op = this.opOf(columns);
    if (op === undefined) {
      const start = row.text(columns.op).toLowerCase();
      return row.width <= columns.op + 1 && OP_NAMES.some((name) => name.startsWith(start));
    }
    const name = namesModel(op) ? columns.tag : -1;
    const neededWidth = Math.max(columns.op, columns.id, columns.bytes, columns.stream, name) + 1;
    const seen = this.narrowest[op] ?? Infinity;
    if (row.width < (seen === Infinity ? neededWidth : seen)) return true;
    const last = row.width - 1;
    if (!row.isBare(last)) return false;
    if (op === Op.free || op === Op.end || op === Op.for) return last === columns.id;
    if (op > Op.for) return last === name || last === columns.bytes || last === columns.id;
    return last === columns.bytes || (last === columns.stream && !this.blankStreams);
  }
}
