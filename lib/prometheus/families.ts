// The metrics, and where each comes from in a pool's statistics.
import { type GroupMember, type GroupStats, WAIT_CAUSES } from '../native/groups';
import type { DeviceInfo } from '../native/pools';
import type { ModelStats, PoolStats, QueueStats, TagStats } from '../native/stats';

export type Series = [labels: Record<string, string>, value: number];

export interface Family<Stats = PoolStats> {
  /** After `vrampool_`. A counter's ends in `_total`, and any other is a gauge. */
  name: string;
  help: string;
  /** How prom-client's cluster registry joins processes, where a sum would be wrong. */
  aggregator?: 'min' | 'max';
  /** Those beside `pool` and `device`. */
  labels?: string[];
  read: (stats: Stats) => Series[];
}

type GroupFamily = Family<Pick<PoolStats, 'group'>>;

type Figure<Stats, Value = number> = {
  [Key in keyof Stats]: Stats[Key] extends Value ? Key : never;
}[keyof Stats];

const STATES = ['unloaded', 'loading', 'awake', 'asleep'] as const;

function plain(
  name: string,
  key: Figure<PoolStats>,
  help: string,
  aggregator?: 'min' | 'max',
): Family {
  return { name, help, aggregator, read: (stats) => [[{}, stats[key]]] };
}

/** A series for each name, unless its figure is null. */
function seriesBy<Key extends string>(
  label: string,
  named: Record<string, Record<Key, number | null>>,
  key: Key,
): Series[] {
  return Object.entries(named).flatMap(([name, { [key]: value }]): Series[] =>
    value === null ? [] : [[{ [label]: name }, value]],
  );
}

function byTag(name: string, key: keyof TagStats, help: string): Family {
  return { name, help, labels: ['tag'], read: ({ tags }) => seriesBy('tag', tags, key) };
}

function byModel(
  name: string,
  key: Figure<ModelStats, number | null>,
  help: string,
  aggregator?: 'max',
): Family {
  const read: Family['read'] = ({ models }) => seriesBy('model', models, key);
  return { name, help, aggregator, labels: ['model'], read };
}

/** `valuesOf` gives a model's figure for each value of `label`. */
function byModelAnd(
  label: string,
  name: string,
  help: string,
  valuesOf: (model: ModelStats) => Record<string, number>,
): Family {
  const read: Family['read'] = ({ models }) =>
    Object.entries(models).flatMap(([model, stats]) =>
      Object.entries(valuesOf(stats)).map(([text, value]): Series => [
        { model, [label]: text },
        value,
      ]),
    );
  return { name, help, labels: ['model', label], read };
}

function ofQueue(
  name: string,
  key: Exclude<keyof QueueStats, 'waitingFor'>,
  help: string,
  aggregator?: 'max',
): Family {
  const unit = key.endsWith('Ms') ? 1000 : 1;
  return { name, help, aggregator, read: ({ queue }) => [[{}, queue[key] / unit]] };
}

/** Each member reports the whole group, so a sum over processes would be wrong. */
function ofGroup(name: string, help: string, valueOf: (group: GroupStats) => number): GroupFamily {
  const read: GroupFamily['read'] = ({ group }) =>
    group ? [[{ group: group.name }, valueOf(group)]] : [];
  return { name, help, aggregator: 'max', labels: ['group'], read };
}

/** A process may have several pools in a group, and containers may give two the same id. */
function byMember(name: string, key: Figure<GroupMember>, help: string): GroupFamily {
  const read: GroupFamily['read'] = ({ group }) => {
    const sums = new Map<number, number>();
    for (const { pid, [key]: bytes } of group?.members ?? []) {
      sums.set(pid, (sums.get(pid) ?? 0) + bytes);
    }
    return Array.from(sums, ([pid, sum]) => [{ group: group?.name ?? '', member: `${pid}` }, sum]);
  };
  return { name, help, aggregator: 'max', labels: ['group', 'member'], read };
}

export const groupFamilies: readonly GroupFamily[] = [
  ofGroup('group_limit_bytes', 'The limit that the group shares.', (group) => group.limitBytes),
  ofGroup('group_reserved_bytes', 'What all its members hold.', (group) => group.reservedBytes),
  ofGroup('group_members', "The group's members on the device.", (group) => group.members.length),
  byMember('group_member_reserved_bytes', 'reservedBytes', 'What this process holds of it.'),
  byMember('group_member_waiting_bytes', 'waitingBytes', 'How much more it is asking for.'),
];

export const poolFamilies: readonly Family[] = [
  plain('requested_bytes', 'requestedBytes', 'Bytes that live buffers asked for.'),
  plain('allocated_bytes', 'allocatedBytes', 'Bytes in live buffers, after rounding.'),
  plain('reserved_bytes', 'reservedBytes', 'Device memory held, in use or cached.'),
  plain('peak_requested_bytes', 'peakRequestedBytes', 'The most bytes requested at one time.'),
  plain('peak_allocated_bytes', 'peakAllocatedBytes', 'The most bytes allocated at one time.'),
  plain('peak_reserved_bytes', 'peakReservedBytes', 'The most device memory held at one time.'),
  plain('limit_bytes', 'limitBytes', 'The most device memory that the pool may hold.'),
  plain('reserve_floor_bytes', 'reserveBytes', 'Device memory that trimming keeps.'),
  plain('deferred_bytes', 'deferredBytes', 'Bytes freed but waiting for a copy or a stream.'),
  plain('budget_bytes', 'budgetBytes', 'Bytes held for admitted work and not yet drawn.'),
  plain('overdraft_bytes', 'overdraftBytes', 'Bytes held above the limit.'),
  plain('graph_bytes', 'graphBytes', 'Bytes freed but kept for captured graphs.'),
  plain('external_bytes', 'externalBytes', 'Bytes that libraries took for themselves.'),
  plain('largest_allocatable_bytes', 'largestAllocatableBytes', 'The largest that fits.', 'max'),
  plain('live_buffers', 'liveBuffers', 'Buffers allocated and not yet freed.'),
  plain('slabs', 'slabs', 'Slabs of small buffers.'),
  plain('stitches', 'stitches', 'Stitched address ranges, in use or cached.'),
  plain('driver_calls_total', 'driverCalls', 'Driver calls that get, map or return memory.'),
  plain('out_of_memory_errors_total', 'outOfMemoryErrors', 'Requests refused for lack of memory.'),
  plain('device_free_bytes', 'deviceFreeBytes', 'Device memory that no program holds.', 'min'),
  plain('device_capacity_bytes', 'deviceTotalBytes', "The device's memory.", 'max'),
  {
    name: 'device_faulted',
    help: '1 once the device has had an unrecoverable error.',
    aggregator: 'max',
    read: ({ fault }) => [[{}, fault === null ? 0 : 1]],
  },
  byTag('tag_allocated_bytes', 'allocatedBytes', 'Bytes in live buffers with this tag.'),
  byTag('tag_live_buffers', 'liveBuffers', 'Live buffers with this tag.'),
  byTag('tag_limit_bytes', 'limitBytes', "The tag's own limit."),
  byModelAnd('state', 'model_state', "1 for the model's state, and 0 for the others.", (model) =>
    Object.fromEntries(STATES.map((state) => [state, Number(state === model.state)])),
  ),
  byModel('model_resident_bytes', 'residentBytes', 'Bytes that the model keeps on the device.'),
  byModel('model_running_bytes', 'runningBytes', "Live bytes that the model's leases allocated."),
  byModel('model_saved_bytes', 'savedBytes', 'Bytes that are off the device while it sleeps.'),
  byModel(
    'model_budget_bytes',
    'budgetBytes',
    'The budget that it has learned for a lease.',
    'max',
  ),
  byModel('model_limit_bytes', 'limitBytes', "The model's own limit."),
  byModel('model_leases', 'leases', 'Leases of the model that are running.'),
  byModelAnd('event', 'model_events_total', 'Loads, sleeps and wakes.', (model) => ({
    load: model.loads,
    sleep: model.sleeps,
    wake: model.wakes,
  })),
  byModelAnd(
    'event',
    'model_event_seconds_total',
    'Time spent on loads, sleeps and wakes.',
    (model) => ({
      load: model.totalLoadMs / 1000,
      sleep: model.totalSleepMs / 1000,
      wake: model.totalWakeMs / 1000,
    }),
  ),
  ofQueue('queue_depth', 'depth', 'Requests waiting for memory.'),
  ofQueue('queue_capacity', 'limit', 'The depth past which requests are rejected.'),
  ofQueue('queue_waiting_bytes', 'waitingBytes', 'Bytes that waiting requests ask for.'),
  {
    name: 'queue_waiting_for',
    help: '1 for what the first waiting request waits for, and 0 for the other causes.',
    labels: ['cause'],
    read: ({ queue }) =>
      WAIT_CAUSES.map((cause) => [{ cause }, Number(cause === queue.waitingFor)]),
  },
  {
    name: 'queue_requests_total',
    help: 'Requests for admission, by how they ended.',
    labels: ['outcome'],
    read: ({ queue }) => [
      [{ outcome: 'admitted' }, queue.admitted],
      [{ outcome: 'timed_out' }, queue.timedOut],
      [{ outcome: 'aborted' }, queue.aborted],
      [{ outcome: 'rejected' }, queue.rejected],
    ],
  },
  ofQueue('queue_waits_total', 'waits', 'Admitted requests that had to wait.'),
  ofQueue('queue_wait_seconds_total', 'totalWaitMs', 'Time that admitted requests waited.'),
  ofQueue(
    'queue_longest_wait_seconds',
    'maxWaitMs',
    'The longest wait of an admitted request.',
    'max',
  ),
];

export const families: readonly Family[] = [...poolFamilies, ...groupFamilies];

export const isCounter = ({ name }: { name: string }): boolean => name.endsWith('_total');

export function deviceLabel({ backend, ordinal }: DeviceInfo): string {
  return backend === 'cuda' ? `cuda:${ordinal}` : backend;
}
