import type { Entry } from './entry';
import { Lookahead, MAX_STEPS, MAX_TENSORS } from './lookahead';
import { Schedule } from './schedule';
import type { EvictionPolicy } from './stats';
import type { Tiers } from './tiers';
import { firstThatFree, totalBytes } from './victims';

/**
 * A prefetch that overlaps a use cannot evict that use's tensors. It evicts others only if they
 * stay away nearly as long, since the bytes moved rise by the inverse of this share.
 */
const LEAST_SHARE_OF_ABSENCE = 0.96;

/** Asks for tensors to evict. */
export interface Demand {
  /** The step of the pass that needs the room, or -1. */
  step: number;
  shortBytes: number;
  /** What has yet to come in for that step. */
  missingBytes: number;
  mayLeave: (entry: Entry) => boolean;
}

/** Decides which tensors leave the device. */
export class Policy {
  private recording: string[][] | undefined;
  private schedule: Schedule | undefined;
  /** Null if the pass is too large for one. */
  private plan: { lookahead: Lookahead; tensors: Entry[] } | null | undefined;
  private searchedThisPass = false;

  constructor(private readonly tiers: Tiers) {}

  get name(): EvictionPolicy {
    if (this.recording) return 'warm-up';
    return this.schedule?.following ? 'next-use' : 'lru';
  }

  startRecording(): void {
    this.tiers.room.startMeasuring();
    this.recording = [];
  }

  /** A pass that failed leaves the earlier recording in force. */
  stopRecording(completed: boolean): void {
    const steps = this.recording ?? [];
    this.recording = undefined;
    const headroom = this.tiers.room.stopMeasuring();
    if (!completed) return;
    this.tiers.room.headroom = headroom;
    this.schedule = steps.length > 0 ? new Schedule(steps) : undefined;
    this.forgetPlan();
  }

  /** The store's tensors have changed. */
  forgetPlan(): void {
    this.plan = undefined;
    this.tiers.room.stranded = 0;
    this.searchedThisPass = false;
  }

  /** Notes a use, and gives its step in the pass while the order holds, or else -1. */
  observe(keys: string[]): number {
    if (keys.length === 0) return -1;
    const step = this.recording ? this.recording.push(keys) - 1 : this.schedule?.advance(keys);
    if (step === 0) {
      this.tiers.room.startPass();
      this.searchedThisPass = false;
    }
    return this.name === 'next-use' ? (step as number) : -1;
  }

  /** The step that should come next and its keys, while the order holds. */
  upcoming(): { step: number; keys: readonly string[] } | undefined {
    if (this.name !== 'next-use') return undefined;
    const { next, steps } = this.schedule as Schedule;
    return { step: next, keys: steps[next] ?? [] };
  }

  /** They free `shortBytes` if that is possible at all. */
  victims(demand: Demand): Entry[] {
    const { step, shortBytes, mayLeave } = demand;
    if (step < 0 || !this.schedule) {
      return firstThatFree(filter(this.tiers.resident, mayLeave), shortBytes);
    }
    const best = this.best(demand);
    return best.every(mayLeave) ? best : firstThatFree(this.ranked(step, mayLeave), shortBytes);
  }

  /** Like `victims`, but none unless evicting them now is about as good as waiting. */
  victimsForPrefetch(demand: Demand): Entry[] {
    if (this.name !== 'next-use') return [];
    const victims = this.victims(demand);
    const absence = (entries: Entry[]): number =>
      entries.reduce((sum, entry) => sum + entry.bytes * this.distance(entry, demand.step), 0) /
      totalBytes(entries);
    const best = this.best(demand);
    if (totalBytes(victims) < demand.shortBytes) return [];
    if (best.every(demand.mayLeave)) return victims;
    return !this.plan && absence(victims) >= LEAST_SHARE_OF_ABSENCE * absence(best) ? victims : [];
  }

  /** The victims if every tensor that the step does not need could leave. */
  private best(demand: Demand): Entry[] {
    const ranked = this.ranked(demand.step, () => true);
    return this.planned(demand, ranked) ?? firstThatFree(ranked, demand.shortBytes);
  }

  private ranked(step: number, mayLeave: (entry: Entry) => boolean): Entry[] {
    return Array.from(this.tiers.resident, (entry) => ({ entry, far: this.distance(entry, step) }))
      .filter(({ entry, far }) => far > 0 && entry.bytes > 0 && mayLeave(entry))
      .sort((a, b) => b.far - a.far)
      .map(({ entry }) => entry);
  }

  private distance({ key }: Entry, step: number): number {
    return this.schedule?.distance(key, step) ?? 0;
  }

  private planned(
    { step, shortBytes, missingBytes }: Demand,
    ranked: Entry[],
  ): Entry[] | undefined {
    if (this.plan === undefined) this.plan = this.makePlan(this.schedule as Schedule);
    if (!this.plan) return undefined;
    const { lookahead, tensors } = this.plan;
    if (!ranked.every((entry) => tensors.includes(entry))) return undefined;
    const resident = tensors.reduce((mask, entry, i) => mask | (Number(entry.onDevice) << i), 0);
    const capacity = totalBytes(this.tiers.resident) + missingBytes - shortBytes;
    // A search takes milliseconds, which a pool whose room keeps changing must not pay each step.
    if (lookahead.decision(step, resident, capacity) === undefined && !this.searchedThisPass) {
      this.searchedThisPass = true;
      lookahead.search(step, resident, capacity);
    }
    const mask = lookahead.decision(step, resident, capacity) ?? 0;
    return mask === 0 ? undefined : tensors.filter((_, i) => (mask >> i) & 1);
  }

  private makePlan(schedule: Schedule): typeof this.plan {
    const { keys, steps } = schedule;
    if (keys.length > MAX_TENSORS || steps.length > MAX_STEPS) return null;
    const tensors = keys.flatMap((key) => this.tiers.entries.get(key) ?? []);
    const pass = tensors.map(({ key, bytes }) => ({
      bytes,
      distances: steps.map((_, step) => schedule.distance(key, step)),
    }));
    return { lookahead: new Lookahead(pass, steps.length), tensors };
  }
}

function* filter<T>(items: Iterable<T>, wanted: (item: T) => boolean): Generator<T> {
  for (const item of items) if (wanted(item)) yield item;
}
