// Rows of a trace, as columns that the addon reads without a copy.

/** native/pool/observers.h has the same numbers. */
export const Op = {
  alloc: 0,
  free: 1,
  refused: 2,
  for: 3,
  admit: 4,
  lease: 5,
  resident: 6,
  load: 7,
  end: 8,
  sleep: 9,
  wake: 10,
  unload: 11,
  pin: 12,
  limit: 13,
} as const;
export type Op = (typeof Op)[keyof typeof Op];

/** The op of a row with the time, in `bytes`. Only a trace that is read to be merged has any. */
export const TIME = 14;

export function opensBudget(op: number): boolean {
  return op >= Op.admit && op <= Op.load;
}

export function namesModel(op: number): boolean {
  return op >= Op.lease && op <= Op.pin && op !== Op.end;
}

/** The row settles how much of its model is off the device: a sleep's bytes, or else none. */
export function movesModel(op: number): boolean {
  return namesModel(op) && op !== Op.pin && op !== Op.wake;
}

const ROWS = 16_384;
const ROW_BYTES = 8 + 4 + 4 + 2 + 2 + 1;

/**
 * A free repeats the bytes, stream and tag of its allocation. In the rows from `for` on, `slot` is
 * a budget's number and `stream` a model's, both from 1.
 */
export class Batch {
  static readonly capacity = ROWS;
  static readonly byteLength = ROWS * ROW_BYTES;

  length = 0;
  /** All the columns together. */
  readonly memory = new Uint8Array(Batch.byteLength);
  readonly bytes = new Float64Array(this.memory.buffer, 0, ROWS);
  /** Stands for the id: unique among live buffers, small, and reused. */
  readonly slot = new Uint32Array(this.memory.buffer, 8 * ROWS, ROWS);
  /** The row's line in a CSV file, or its entry in a snapshot's history. */
  readonly line = new Uint32Array(this.memory.buffer, 12 * ROWS, ROWS);
  /** 0 is the default stream; the others are numbered as they appear. */
  readonly stream = new Uint16Array(this.memory.buffer, 16 * ROWS, ROWS);
  /** An index into the trace's tags. */
  readonly tag = new Uint16Array(this.memory.buffer, 18 * ROWS, ROWS);
  readonly op = new Uint8Array(this.memory.buffer, 20 * ROWS, ROWS);
}
