// Several models on one device: all awake at once, or taking turns.
import { largest, sum } from '../base/numbers';
import { formatSize } from '../base/size';
import { LIMIT_STEP, withMargin } from './fit';
import type { Machine } from './machine';
import type { JointPlan, MemoryPlan } from './types';
import { launchOf } from './variables';

export interface Member {
  path: string;
  plan: MemoryPlan;
  /** What is known to be needed, without a runtime's margin. */
  leastBytes: number;
  keepsMargin: boolean;
}

/** A model has pages of its own, of up to this size, and the last may be nearly empty. */
const MAX_PAGE = 64 * 2 ** 20;

export function planTogether(members: Member[], machine: Machine): JointPlan {
  const models = members.map(({ path, plan }) => ({ path, ...plan }));
  const limitBytes = models[0]?.limitBytes ?? 0;
  const limitFor = (some: Member[]): number => {
    const bytes = sum(
      some.map((each) => each.leastBytes + Math.min(each.leastBytes / 64, MAX_PAGE)),
    );
    const keepsMargin = some.some((each) => each.keepsMargin);
    return Math.ceil((keepsMargin ? withMargin(bytes) : bytes) / LIMIT_STEP) * LIMIT_STEP;
  };
  const [atOnce, inTurns] = [limitFor(members), largest(members.map((each) => limitFor([each])))];
  const known = models.every(({ neededBytes }) => neededBytes !== null);

  const problems = models.flatMap(({ path, problems: own }) =>
    own.map((text) => `${path}: ${text}`),
  );
  if (problems.length === 0 && inTurns > limitBytes) {
    problems.push(
      `Taking turns needs ${formatSize(inTurns)}, and the limit is ${formatSize(limitBytes)}.`,
    );
  }
  const fits = problems.length > 0 ? false : known || null;
  const fitsAtOnce = fits !== false && atOnce <= limitBytes && fits;
  // During a swap, the model that leaves and the one that wakes are both saved.
  const sleepBytes = sum(members.map(({ leastBytes }) => leastBytes));
  const notes: string[] = [];
  if (fits && !fitsAtOnce) {
    const inRam = machine.discrete ? machine.host.bytes / 2 : 0;
    const onDisk =
      sleepBytes > inRam ? `, of which ${formatSize(sleepBytes - inRam)} goes to sleepDir` : '';
    notes.push(`Sleeping models take up to ${formatSize(sleepBytes)} on the host${onDisk}.`);
  }
  const formats = models.map(({ format }) => format);
  return {
    fits,
    fitsAtOnce,
    problems,
    notes,
    models,
    neededBytes: known ? atOnce : null,
    turnsBytes: known ? inTurns : null,
    device: machine.device,
    limitBytes,
    ...launchOf(formats, machine, limitBytes, fitsAtOnce ? atOnce : null),
  };
}
