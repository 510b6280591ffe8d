/** Memory that a runtime's model has outside every pool. */
export interface Outside {
  name: string;
  hostBytes: number;
  gpuBytes: number;
}

interface Owner {
  readonly disposed: boolean;
}

const parts = new Map<WeakRef<Owner>, Outside>();

function forgetEnded(): void {
  for (const owner of parts.keys()) if (owner.deref()?.disposed !== false) parts.delete(owner);
}

/** It counts until its owner is disposed of or collected. */
export function noteOutside(owner: Owner, part: Outside): void {
  forgetEnded();
  if (part.hostBytes + part.gpuBytes > 0) parts.set(new WeakRef(owner), part);
}

/** This thread's, summed by name. */
export function outsideThePool(): Outside[] {
  forgetEnded();
  const sums = new Map<string, Outside>();
  for (const { name, hostBytes, gpuBytes } of parts.values()) {
    const sum = sums.get(name) ?? { name, hostBytes: 0, gpuBytes: 0 };
    sum.hostBytes += hostBytes;
    sum.gpuBytes += gpuBytes;
    sums.set(name, sum);
  }
  return [...sums.values()];
}
