/**
 * A deep copy of plain data from the addon, whose objects belong to the thread's first realm, and not
 * to that of a test runner's sandbox. `finish` is applied to each object and array.
 */
export function inThisRealm<T>(value: T, finish = (copy: object): object => copy): T {
  if (typeof value !== 'object' || value === null) return value;
  const copy = (Array.isArray(value) ? [...(value as unknown[])] : { ...value }) as T & object;
  for (const key of Object.keys(copy) as (keyof T)[]) {
    if (typeof copy[key] === 'object') copy[key] = inThisRealm(copy[key], finish);
  }
  return finish(copy) as T;
}
