// Passes signals on to a child, so that it gets each of them once.
import { type ChildProcess, spawn } from 'node:child_process';

const RELAYED = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2'] as const;
/** A witness that died longer than this before our signal came was killed by another one. */
const SAME_SIGNAL_MS = 1000;

/**
 * From its making until `close`, no relayed signal ends this process, so that it can clean up.
 *
 * Ctrl-C goes to the whole process group, so the child already has it, and many servers take a
 * second one as an order to quit at once. Node does not tell where a signal was sent. So an idle
 * `cat` in our group is a witness: a signal for the group kills it, and one for us alone does not.
 */
export class SignalRelay {
  /** When each signal that we have not handled yet was seen to kill a witness. */
  readonly #witnessed = new Map<string, number>();
  /** Ends the present witness's input, and resolves once it has gone, by that or by a signal. */
  #dismissWitness: (() => Promise<unknown>) | undefined;
  #started: (child: ChildProcess) => void = () => undefined;
  /** A chain that keeps the signals in order, and holds them until there is a child. */
  #relayed = new Promise<ChildProcess>((resolve) => (this.#started = resolve));

  constructor() {
    for (const signal of RELAYED) process.on(signal, this.#relay);
  }

  passTo(child: ChildProcess): void {
    this.#startWitness();
    this.#started(child);
  }

  async close(): Promise<void> {
    const gone = this.#dismissWitness?.();
    this.#dismissWitness = undefined;
    await gone;
    for (const signal of RELAYED) process.off(signal, this.#relay);
  }

  #startWitness(): void {
    const script = 'ulimit -c 0; exec cat';
    const witness = spawn('/bin/sh', ['-c', script], { stdio: ['pipe', 'ignore', 'ignore'] });
    witness.stdin.on('error', () => undefined);
    witness.on('exit', (_, signal) => signal && this.#witnessed.set(signal, performance.now()));
    // In an image without a shell there is no witness, and every signal is passed on.
    const gone = new Promise((resolve) => witness.on('exit', resolve).on('error', resolve));
    this.#dismissWitness = () => {
      witness.stdin.end();
      return gone;
    };
  }

  readonly #relay = (signal: NodeJS.Signals): void => {
    const since = performance.now() - SAME_SIGNAL_MS;
    const gone = this.#dismissWitness?.();
    if (gone) this.#startWitness();
    this.#relayed = this.#relayed.then(async (child) => {
      await gone;
      if ((this.#witnessed.get(signal) ?? -Infinity) < since) child.kill(signal);
      this.#witnessed.delete(signal);
      return child;
    });
  };
}
