import type { Pool } from '../../pool/pool';

/** Buffers and pages round up. */
const SPARE_PAGES = 2;

/**
 * What a load could have within the limits, and on the device, once every other model that can leave
 * has done so. If those counted as used, a second model would get no layers. `unlimitedBytes` is
 * what the caller will take off that is not meant for the limits.
 */
export function roomIn(pool: Pool, defaultTag: string, unlimitedBytes = 0): number {
  const { own, shared, physical } = roomsIn(pool, defaultTag);
  return Math.min(Math.min(own, shared) + unlimitedBytes, physical);
}

/** How much of `roomIn` the other models need, to be awake and to run beside the caller's. */
export function wantedByOthers(pool: Pool, defaultTag: string): number {
  const { own, shared, physical, others, peers } = roomsIn(pool, defaultTag);
  // What the group's other members hold is not free on the device already.
  const left = Math.min(own, shared - others - peers, physical - others);
  return Math.min(own, shared, physical) - left;
}

function roomsIn(pool: Pool, defaultTag: string) {
  const stats = pool.stats();
  const { layout, pageSize } = pool.config;
  const budget = pool.admission.budgets.current();
  const tag = budget?.tag ?? defaultTag;
  let fixed = stats.allocatedBytes;
  let modelRoom = Infinity;
  let others = 0;
  for (const [name, model] of Object.entries(stats.models)) {
    // Of a model that is partly asleep, this is the part on the device.
    const held = model.residentBytes + model.runningBytes;
    if (name === budget?.model?.name) {
      modelRoom = (model.limitBytes ?? Infinity) - held;
    } else if (held + model.savedBytes > 0) {
      const leaving = model.pinned || layout !== 'pages' ? 0 : held;
      const lacking = model.savedBytes + Math.max(model.budgetBytes - model.runningBytes, 0);
      fixed -= leaving;
      // Models share no page.
      others += leaving + lacking + pageSize;
    }
  }
  const tagged = Object.hasOwn(stats.tags, tag) ? stats.tags[tag] : undefined;
  const tagRoom = tagged?.limitBytes ? tagged.limitBytes - tagged.allocatedBytes : Infinity;
  const peers = (stats.group?.members ?? []).filter(({ self }) => !self);
  const spare = SPARE_PAGES * pageSize;
  return {
    own: Math.min(modelRoom, tagRoom) - spare,
    shared: stats.limitBytes - fixed - spare,
    physical: stats.reservedBytes + stats.deviceFreeBytes - fixed - spare,
    others,
    peers: peers.reduce((sum, { reservedBytes }) => sum + reservedBytes, 0),
  };
}
