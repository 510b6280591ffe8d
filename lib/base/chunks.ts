// Bytes that arrive a piece at a time.

export type Chunks = AsyncGenerator<Buffer, void>;

/** Reads ahead by at least four bytes. Gives those, and all the chunks again. */
export async function peek(chunks: Chunks): Promise<[Buffer, Chunks]> {
  let head: Buffer = Buffer.alloc(0);
  while (head.length < 4) {
    const next = await chunks.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* again(): Chunks {
    yield head;
    yield* chunks;
  }
  return [head, again()];
}
