// Live ids and their slots. A Map will not do: when one key is set and deleted again and again
// beside many others, as a recording's ids are, each lookup walks all of its deleted entries.

const EMPTY = Infinity;

/** Open addressing with linear probing. Ids are safe integers. */
export class IdTable {
  size = 0;
  private ids = new Float64Array(1024).fill(EMPTY);
  private slots = new Uint32Array(1024);

  /** False if the id is there already. */
  add(id: number, slot: number): boolean {
    if (this.size * 2 >= this.ids.length) this.grow();
    const at = this.find(id);
    if (this.ids[at] === id) return false;
    this.ids[at] = id;
    this.slots[at] = slot;
    this.size++;
    return true;
  }

  /** Removes the id and gives its slot. */
  take(id: number): number | undefined {
    const { ids, slots } = this;
    const mask = ids.length - 1;
    let hole = this.find(id);
    if (ids[hole] !== id) return undefined;
    const slot = slots[hole];
    // Pull back each follower that the hole would cut off from its home.
    for (let at = (hole + 1) & mask; ids[at] !== EMPTY; at = (at + 1) & mask) {
      const follower = ids[at] ?? EMPTY;
      if (((at - this.home(follower)) & mask) < ((at - hole) & mask)) continue;
      ids[hole] = follower;
      slots[hole] = slots[at] ?? 0;
      hole = at;
    }
    ids[hole] = EMPTY;
    this.size--;
    return slot;
  }

  private home(id: number): number {
    const mixed = Math.imul((id >>> 0) ^ Math.imul(id / 2 ** 32, 0x85ebca6b), 0x9e3779b1);
    return Math.imul(mixed ^ (mixed >>> 15), 0x2c1b3c6d) >>> (Math.clz32(this.ids.length) + 1);
  }

  /** Where the id is, or where it would go. */
  private find(id: number): number {
    const { ids } = this;
    let at = this.home(id);
    while (ids[at] !== id && ids[at] !== EMPTY) at = (at + 1) & (ids.length - 1);
    return at;
  }

  private grow(): void {
    const { ids, slots } = this;
    this.ids = new Float64Array(ids.length * 2).fill(EMPTY);
    this.slots = new Uint32Array(ids.length * 2);
    this.size = 0;
    ids.forEach((id, at) => id !== EMPTY && this.add(id, slots[at] ?? 0));
  }
}
