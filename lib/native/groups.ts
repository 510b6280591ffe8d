// Groups of processes that share one limit.
import { lazyBinding } from './addon';

export type ModelState = 'unloaded' | 'loading' | 'awake' | 'asleep' | 'closed';

export interface GroupMember {
  /** As its own container numbers it. */
  pid: number;
  /** Whether it is the pool that was asked. */
  self: boolean;
  /** False while it leaves the others' requests unanswered, as a stopped process does. */
  responsive: boolean;
  reservedBytes: number;
  /** Of those, what it could not give up when it last looked: its reserve, buffers and pinned models. */
  keptBytes: number;
  /** How much more it is asking the others for. */
  waitingBytes: number;
  reserveBytes: number;
  /** Its own setting. */
  limitBytes: number;
  /** The 16 with the most on the device. */
  models: {
    name: string;
    state: ModelState;
    deviceBytes: number;
  }[];
}

/** A group's members on one device. */
export interface GroupStats {
  name: string;
  /** A GPU's UUID, `host` or `simulated`. */
  device: string;
  /** The lowest of the members' limits, which holds for all of them together. */
  limitBytes: number;
  reservedBytes: number;
  members: GroupMember[];
}

/** What a request can be waiting for. `device` is a program outside the group. */
export const WAIT_CAUSES = ['transfer', 'work', 'buffers', 'member', 'device'] as const;
export type WaitCause = (typeof WAIT_CAUSES)[number];

export type ModelStatus = GroupMember['models'][number] & {
  savedBytes: number;
  budgetBytes: number;
  pinned: boolean;
  wakes: number;
  /** Spent on its sleeps and wakes. */
  movingMs: number;
};

/** A member as `vrampool status` shows it. */
export interface MemberStatus extends GroupMember {
  /** The 64 with the most on the device. */
  models: ModelStatus[];
  unlistedModels: number;
  queueDepth: number;
  waitingFor: WaitCause | null;
}

export interface GroupStatus extends GroupStats {
  members: MemberStatus[];
}

interface GroupBinding {
  /** This user's groups that are not given by a path. */
  names(): string[];
  /** For each device with live members. It waits for their fresh figures, within bounds. */
  status(group: string): GroupStatus[];
}

export const nativeGroups = lazyBinding<GroupBinding>('groups');
