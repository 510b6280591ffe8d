// Requests that were refused when the trace was recorded, and whether they would fit now.
import type { Replayer, Request } from './replayer';

const LISTED = 10;

export interface Refusal extends Request {
  fits: boolean;
  /** The pool at that moment of the replay. */
  liveBytes: number;
  reservedBytes: number;
  largestAllocatableBytes: number;
}

export class Refusals {
  /** Those that the replay reached. */
  reached = 0;
  fitting = 0;
  /** The first few that would fit, and the first few that would not. */
  readonly examples: Refusal[] = [];

  /** Only asks the pool: really allocating would change the rest of the replay. */
  note(request: Request, replayer: Replayer): void {
    const { requestedBytes, reservedBytes, largestAllocatableBytes } = replayer.figures();
    const fits = request.bytes <= largestAllocatableBytes;
    this.reached++;
    if (fits) this.fitting++;
    if ((fits ? this.fitting : this.reached - this.fitting) > LISTED / 2) return;
    const pool = { liveBytes: requestedBytes, reservedBytes, largestAllocatableBytes };
    this.examples.push({ ...request, fits, ...pool });
  }
}
