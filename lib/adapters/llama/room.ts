import type { Pool } from '../../pool/pool';

/** Buffers and pages round up. */
const SPARE_PAGES = 2;

/**
 * What a load could have within the limits, and on the device, once every other model that can leave
 * has done so. If those counted as used, a second model would get no layers. `unlimitedBytes` is
 * what the caller will take off that is not meant for the limits.
 */
export function roomIn(pool: Pool, defaultTag: string, unlimitedBytes = 0): number {
  const stats = pool.stats();
  const budget = pool.admission.budgets.current();
  const tag = budget?.tag ?? defaultTag;
  let fixed = stats.allocatedBytes;
  let ownRoom = Infinity;
  for (const [name, model] of Object.entries(stats.models)) {
    const held = model.residentBytes + model.runningBytes;
    if (name === budget?.model?.name) ownRoom = (model.limitBytes ?? Infinity) - held;
    else if (!model.pinned && pool.config.layout === 'pages') fixed -= held;
  }
  const tagged = Object.hasOwn(stats.tags, tag) ? stats.tags[tag] : undefined;
  const tagRoom = tagged?.limitBytes ? tagged.limitBytes - tagged.allocatedBytes : Infinity;
  const limited = Math.min(stats.limitBytes - fixed, ownRoom, tagRoom);
  const physical = stats.reservedBytes + stats.deviceFreeBytes - fixed;
  return Math.min(limited + unlimitedBytes, physical) - SPARE_PAGES * pool.config.pageSize;
}
