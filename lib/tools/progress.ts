// A one-line progress bar, on a terminal only.
import { printable } from '../base/table';

const QUIET_MS = 300;
const REDRAW_MS = 100;
const BAR_WIDTH = 24;
const CLEAR_LINE = '\r\x1b[K';

export class ProgressBar {
  private readonly enabled: boolean;
  private nextDraw: number;
  private drawn = false;
  private label = '';
  private fraction: number | undefined;

  constructor(
    private readonly stream: Pick<NodeJS.WriteStream, 'isTTY' | 'columns' | 'write'>,
    private readonly now: () => number = () => performance.now(),
  ) {
    this.enabled = stream.isTTY && process.env.TERM !== 'dumb';
    this.nextDraw = now() + QUIET_MS;
  }

  /** `fraction` runs from 0 to 1, if the end is known. */
  update(label: string, fraction?: number): void {
    [this.label, this.fraction] = [label, fraction];
    this.redraw();
  }

  /** Shows the last update once that is due. It is cheap enough to call often. */
  redraw(): void {
    const { label, fraction } = this;
    if (!this.enabled || label === '' || this.now() < this.nextDraw) return;
    this.nextDraw = this.now() + REDRAW_MS;
    let line = printable(label);
    if (fraction !== undefined) {
      const done = Math.min(1, Math.max(0, fraction));
      const bar = '#'.repeat(Math.round(done * BAR_WIDTH)).padEnd(BAR_WIDTH, '.');
      line = `[${bar}] ${String(Math.floor(done * 100)).padStart(3)}% ${line}`;
    }
    this.stream.write(CLEAR_LINE + line.slice(0, (this.stream.columns || 80) - 1));
    this.drawn = true;
  }

  clear(): void {
    if (this.drawn) this.stream.write(CLEAR_LINE);
    this.drawn = false;
  }
}

export const progress = new ProgressBar(process.stderr);
