// A run may be given an output tensor that shares its memory with an input, to update a state in
// place. A refused run may have written that already.

type Tensors = Record<string, { data?: unknown; location?: unknown } | null>;

function bytesIn(tensors: Tensors): Uint8Array[] {
  return Object.values(tensors).flatMap((tensor) => {
    const data = tensor?.location === 'cpu' ? tensor.data : undefined;
    return ArrayBuffer.isView(data)
      ? [new Uint8Array(data.buffer, data.byteOffset, data.byteLength)]
      : [];
  });
}

const overlap = (a: Uint8Array, b: Uint8Array): boolean =>
  a.buffer === b.buffer &&
  a.byteOffset < b.byteOffset + b.length &&
  b.byteOffset < a.byteOffset + a.length;

/** Saves the inputs that the run may overwrite, and gives the function that puts them back. */
export function saveInputs(feeds: object, fetches: object): () => void {
  const outputs = bytesIn(fetches as Tensors);
  const saved = bytesIn(feeds as Tensors)
    .filter((input) => outputs.some((output) => overlap(input, output)))
    .map((input) => ({ input, copy: input.slice() }));
  return () => {
    for (const { input, copy } of saved) input.set(copy);
  };
}
