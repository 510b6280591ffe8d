import { firstThatFree, totalBytes } from './victims';

/** Sets of tensors are bit masks here. With more tensors, a poor fit wastes too little to matter. */
export const MAX_TENSORS = 26;
export const MAX_STEPS = 64;

const PASSES_AHEAD = 24;
const PATHS_KEPT = 24;
/** Every way to spare some of this many furthest-needed tensors is tried. */
const CHOICES = 4;
const MAX_DECISIONS = 4096;

/** A tensor of a repeating pass. */
export interface PassTensor {
  readonly bytes: number;
  /** From each step, the steps until the tensor is needed: 0 if that step uses it. */
  readonly distances: readonly number[];
}

interface Candidate {
  bit: number;
  bytes: number;
  distance: number;
}

interface Path {
  resident: number;
  loadedBytes: number;
  score: number;
  before: Path | undefined;
}

/**
 * Furthest-next-use is optimal only for equal sizes: it may move a large tensor where a small one
 * would do. For a pass of few tensors, this beam search finds the evictions that load the least.
 */
export class Lookahead {
  /** For each step, the tensors, with those needed furthest ahead first. */
  private readonly rankings: Candidate[][];
  private readonly decisions = new Map<string, number>();

  constructor(tensors: readonly PassTensor[], steps: number) {
    this.rankings = Array.from({ length: steps }, (_, step) =>
      tensors
        .map(({ bytes, distances }, i) => ({ bit: 1 << i, bytes, distance: distances[step] ?? 0 }))
        .sort((a, b) => b.distance - a.distance),
    );
  }

  /** What to evict from `resident` before `step`, if a search has come by this state. */
  decision(step: number, resident: number, capacity: number): number | undefined {
    return this.decisions.get(stateKey(step, resident, capacity));
  }

  search(firstStep: number, resident: number, capacity: number): void {
    const steps = this.rankings.length;
    let paths: Path[] = [{ resident, loadedBytes: 0, score: 0, before: undefined }];
    for (let i = 0; i < PASSES_AHEAD * steps; i++) {
      paths = this.extend(paths, (firstStep + i) % steps, capacity);
    }
    if (this.decisions.size > MAX_DECISIONS) this.decisions.clear();
    // The last passes are left out: they borrow from a future that the search does not see. Where a
    // state recurs, its last decision stays, so that following them goes round the steady cycle.
    const best: number[] = [];
    for (let path = paths[0]; path; path = path.before) best.push(path.resident);
    best.reverse();
    for (let i = 0; i < (PASSES_AHEAD - 4) * steps; i++) {
      const [from = 0, to = 0] = best.slice(i, i + 2);
      this.decisions.set(stateKey((firstStep + i) % steps, from, capacity), from & ~to);
    }
  }

  private extend(paths: Path[], step: number, capacity: number): Path[] {
    const ranking = this.rankings[step] as Candidate[];
    const byResident = new Map<number, Path>();
    for (const before of paths) {
      const present = ranking.filter(({ bit }) => before.resident & bit);
      const missing = ranking.filter((one) => one.distance === 0 && !(before.resident & one.bit));
      const loadedBytes = before.loadedBytes + totalBytes(missing);
      const shortBytes = totalBytes(present) + totalBytes(missing) - capacity;
      for (const victims of waysToFree(present, shortBytes)) {
        const resident = (before.resident | maskOf(missing)) & ~victims;
        const score = loadedBytes + this.debt(ranking, resident);
        if (score < (byResident.get(resident)?.score ?? Infinity)) {
          byResident.set(resident, { resident, loadedBytes, score, before });
        }
      }
    }
    return [...byResident.values()].sort((a, b) => a.score - b.score).slice(0, PATHS_KEPT);
  }

  /** An absent tensor must be loaded, but until then its room serves others. */
  private debt(ranking: Candidate[], resident: number): number {
    let debt = 0;
    for (const { bit, bytes, distance } of ranking) {
      if (!(resident & bit)) debt += bytes * (1 - distance / this.rankings.length);
    }
    return debt;
  }
}

function waysToFree(present: Candidate[], shortBytes: number): Set<number> {
  if (shortBytes <= 0) return new Set([0]);
  const idle = present.filter(({ distance }) => distance > 0);
  const ways = new Set<number>();
  for (let spared = 0; spared < 1 << Math.min(CHOICES, idle.length); spared++) {
    const victims = firstThatFree(
      idle.filter((_, i) => !((spared >> i) & 1)),
      shortBytes,
    );
    if (spared === 0 || totalBytes(victims) >= shortBytes) ways.add(maskOf(victims));
  }
  return ways;
}

function maskOf(candidates: Candidate[]): number {
  return candidates.reduce((mask, { bit }) => mask | bit, 0);
}

function stateKey(step: number, resident: number, capacity: number): string {
  return `${step} ${resident} ${capacity}`;
}
