// Finds the objects in a JSON file's outermost lists, a chunk at a time. A profile can be larger
// than the longest string, and few of its events are worth parsing. A streaming JSON library parses
// them all, which makes a replay more than twice as slow.

const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');

export class JsonItems {
  /** How many lists and objects are open. */
  depth = 0;
  /** The bytes so far of an item that has not ended. */
  pendingBytes = 0;
  /** The depth inside the list whose objects are items: the file, or a value of its object. */
  private listDepth = 0;
  private pending: Buffer[] | undefined;
  private inString = false;
  private escaped = false;

  *write(chunk: Buffer): Generator<Buffer> {
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.inString) {
        this.inString = this.escaped || byte !== QUOTE;
        this.escaped = !this.escaped && byte === BACKSLASH;
      } else if (byte === QUOTE) {
        this.inString = true;
      } else if (byte === OPEN_LIST) {
        if (++this.depth <= 2 && this.listDepth === 0) this.listDepth = this.depth;
      } else if (byte === CLOSE_LIST) {
        if (this.depth-- === this.listDepth) this.listDepth = 0;
      } else if (byte === OPEN_OBJECT) {
        if (this.depth++ === this.listDepth && this.listDepth > 0) [start, this.pending] = [at, []];
      } else if (byte === CLOSE_OBJECT && --this.depth === this.listDepth && this.pending) {
        const last = chunk.subarray(start, at + 1);
        yield this.pending.length > 0 ? Buffer.concat([...this.pending, last]) : last;
        [this.pending, this.pendingBytes] = [undefined, 0];
      }
    }
    if (!this.pending) return;
    this.pending.push(chunk.subarray(start));
    this.pendingBytes += chunk.length - start;
  }
}
