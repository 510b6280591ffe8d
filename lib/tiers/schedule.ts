/** The uses of one recorded pass, and where in it the caller is now. Passes repeat. */
export class Schedule {
  /** The uses have kept to the recorded order, for the last whole pass or since the recording. */
  following = true;
  /** The step that should come next. */
  next = 0;
  private readonly signatures: string[];
  private readonly stepsByKey = new Map<string, number[]>();
  /** For each count of matched steps, the longest shorter count that they also end in. */
  private readonly fallbacks = [0, 0];

  constructor(readonly steps: readonly (readonly string[])[]) {
    this.signatures = steps.map(signatureOf);
    steps.forEach((keys, step) => {
      for (const key of keys) {
        const uses = this.stepsByKey.get(key) ?? [];
        this.stepsByKey.set(key, uses);
        uses.push(step);
      }
    });
    for (const signature of this.signatures.slice(1)) {
      this.fallbacks.push(this.matched(this.fallbacks.at(-1) as number, signature));
    }
  }

  get keys(): string[] {
    return [...this.stepsByKey.keys()];
  }

  /** Notes a use, and gives the step that it is, or -1. */
  advance(keys: readonly string[]): number {
    const matched = this.matched(this.next, signatureOf(keys));
    if (matched !== this.next + 1) this.following = false;
    if (matched === this.steps.length) this.following = true;
    this.next = matched % this.steps.length;
    return matched - 1;
  }

  /** The steps from `step` until the key is needed. A key outside the pass is further than any. */
  distance(key: string, step: number): number {
    const uses = this.stepsByKey.get(key);
    if (!uses) return this.steps.length;
    let [low, high] = [0, uses.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((uses[middle] as number) < step) low = middle + 1;
      else high = middle;
    }
    return (uses[low] ?? (uses[0] as number) + this.steps.length) - step;
  }

  // Knuth, Morris and Pratt's matching, since a pass may begin with steps that recur in it.
  private matched(before: number, signature: string): number {
    let count = before;
    while (count > 0 && this.signatures[count] !== signature) count = this.fallbacks[count] ?? 0;
    return this.signatures[count] === signature ? count + 1 : 0;
  }
}

function signatureOf(keys: readonly string[]): string {
  return JSON.stringify(keys.toSorted());
}
