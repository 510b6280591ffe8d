/**
 * A deep copy of plain data from the addon, whose objects belong to the thread's first realm, and not
 * to that of a test runner's sandbox. `finish` is applied to each object and array.
 */
export function inThisRealm<T>(value: T, finish = (copy: object): object => copy): T {
  if (typeof value !== 'object' || value === null) return value;
  const copy = (Array.isArray(value) ? [...(value as unknown[])] : { ...value }) as T & object;
  for (const key in copy) {
    const part = copy[key];
    if (typeof part === 'object' && Object.hasOwn(copy, key)) copy[key] = inThisRealm(part, finish);
  }
  return finish(copy) as T;
}
