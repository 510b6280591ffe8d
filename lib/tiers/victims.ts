/** Something that could leave the device. */
export interface Sized {
  readonly bytes: number;
}

export function totalBytes(items: Iterable<Sized>): number {
  let total = 0;
  for (const { bytes } of items) total += bytes;
  return total;
}

/**
 * The first candidates that together free `shortBytes`, or all of them if they cannot. One that a
 * larger one after it makes unnecessary is spared.
 */
export function firstThatFree<T extends Sized>(candidates: Iterable<T>, shortBytes: number): T[] {
  const victims: T[] = [];
  let surplus = -shortBytes;
  for (const candidate of candidates) {
    if (surplus >= 0) break;
    victims.push(candidate);
    surplus += candidate.bytes;
  }
  const needed: T[] = [];
  for (const victim of victims.reverse()) {
    if (victim.bytes <= surplus) surplus -= victim.bytes;
    else needed.push(victim);
  }
  return needed.reverse();
}
