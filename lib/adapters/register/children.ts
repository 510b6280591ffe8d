// Warns where a limit was meant for work that went to a child process without the preload.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

const PRELOAD = /(vrampool|adapters)\/register/;
const MESSAGE =
  'No runtime was served in this process, and its child processes do not inherit the flag, so ' +
  'VRAMPOOL_LIMIT did not hold for them. Start the program with "vrampool run -- COMMAND".';

function readOwn(file: string): string {
  try {
    return readFileSync(`/proc/self/${file}`, 'utf8');
  } catch {
    return ''; // A sandbox may hide /proc, and a warning is no reason to fail.
  }
}

/** The page faults of the children that have ended. No event tells of a synchronous child. */
const faultsOfChildren = (): string | undefined =>
  readOwn('stat').split(') ').at(-1)?.split(' ')[8];

export function watchForLostWork(): void {
  const { VRAMPOOL_LIMIT, NODE_OPTIONS = '' } = process.env;
  if (!isMainThread || !VRAMPOOL_LIMIT || PRELOAD.test(NODE_OPTIONS)) return;
  const faults = faultsOfChildren();
  let started = false;
  let inherited = false;
  subscribe('child_process', (message) => {
    started = true;
    const child = (message as { process: ChildProcess }).process;
    child.once('spawn', () => (inherited ||= child.spawnargs.some((word) => PRELOAD.test(word))));
  });
  process.once('exit', () => {
    if (inherited || (!started && faultsOfChildren() === faults)) return;
    // A thread that has met a runtime has loaded the addon, and has warned if it could not serve it.
    if (/\/vrampool[^/\n]*\.node$/m.test(readOwn('maps'))) return;
    // emitWarning() waits for a next tick, and there is none.
    process.emit('warning', Object.assign(new Error(MESSAGE), { name: 'VrampoolWarning' }));
  });
}
