// A program may hold several installations of vrampool. Those with the same code act as one.
import { channel } from 'node:diagnostics_channel';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';

export const PACKAGE_ROOT = join(__dirname, '..', '..');

const ROOTS = Symbol.for('vrampool.copies');
/** The folders of the copies that this thread has loaded, in that order. */
export const copyRoots = ((globalThis as { [ROOTS]?: Set<string> })[ROOTS] ??= new Set());
copyRoots.add(PACKAGE_ROOT);

const verdicts = new Map([[PACKAGE_ROOT, true]]);

// A version number would not do: installations from git have one number for many commits.
function hasOurCode(root: string): boolean {
  const read = (copy: string, name: string): Buffer => readFileSync(join(copy, 'dist', name));
  const compare = (): boolean => {
    try {
      return readdirSync(join(PACKAGE_ROOT, 'dist'), { recursive: true, encoding: 'utf8' })
        .filter((name) => name.endsWith('.js'))
        .every((name) => read(root, name).equals(read(PACKAGE_ROOT, name)));
    } catch {
      return false; // It lacks one of our files.
    }
  };
  const verdict = verdicts.get(root) ?? compare();
  verdicts.set(root, verdict);
  return verdict;
}

/**
 * The last statement of an entry point. It makes that export what the thread's first copy with our
 * code does, so that buffers, errors, budgets and leases are the same through both.
 */
export function preferFirstCopy(entry: NodeJS.Module): void {
  const root = [...copyRoots].find(hasOurCode) ?? PACKAGE_ROOT;
  if (root === PACKAGE_ROOT) return;
  entry.exports = entry.require(join(root, relative(PACKAGE_ROOT, entry.filename))) as unknown;
}

/** Of the binaries that the process has loaded, the first addon that belongs to our code. */
export function firstAddon(files: readonly string[]): string | undefined {
  // An addon is in build/Release or in prebuilds/<platform>.
  return files.find((file) => file.endsWith('.node') && hasOurCode(join(file, '..', '..', '..')));
}

export interface PoolAnnouncement {
  /** The folder of the copy that opened the pool. */
  root: string;
  /** The device of a shared pool, or null for a private one. */
  device: number | null;
}

/** A channel lets the preloaded copy hear of the pools that a program's own copy opens. */
export const poolAnnouncements = channel('vrampool:internal:open');

export function announcePool(device: number | null): void {
  poolAnnouncements.publish({ root: PACKAGE_ROOT, device } satisfies PoolAnnouncement);
}
