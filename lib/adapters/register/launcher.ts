// What a process tells `vrampool run`, through a private folder that the launcher has made.
import { subscribe } from 'node:diagnostics_channel';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BroadcastChannel, isMainThread, Worker } from 'node:worker_threads';
import { warn } from '../../base/errors';
import { PACKAGE_ROOT, type PoolAnnouncement, poolAnnouncements } from '../../native/copies';

/** The variable that lists the folders, since runs may be nested. It is not a setting. */
export const RUN_FOLDERS = '_VRAMPOOL_RUN';
/** A file that exists once any process has opened a pool. */
export const USED = 'used';
/** A folder that exists if the launcher serves metrics. Each shared pool has a socket in it. */
export const SOCKETS = 'sockets';

export interface ReporterData {
  folders: string[];
  device: number;
}

/** Gives a function that any thread calls with a device, to have its shared pool reported. */
function reporterFor(folders: string[]): (device: number) => void {
  // A worker's own workers end with it, so only the main thread starts reporters.
  const threads = new BroadcastChannel(RUN_FOLDERS);
  threads.unref();
  if (!isMainThread) return (device) => threads.postMessage(device);
  const reported = new Set<number>();
  const report = (device: number): void => {
    if (reported.has(device)) return;
    reported.add(device);
    const workerData: ReporterData = { folders, device };
    // The empty environment keeps the program's own preloads out of the thread.
    new Worker(join(__dirname, 'reporter.js'), { workerData, env: {}, execArgv: [] })
      .on('error', ({ message }) => warn(`This process is missing from the metrics: ${message}`))
      .unref();
  };
  threads.onmessage = (event) => report((event as { data: number }).data);
  return report;
}

export function reportToLaunchers(folders: string[]): void {
  const scraped = folders.map((folder) => join(folder, SOCKETS)).filter(existsSync);
  const report = scraped.length > 0 ? reporterFor(scraped) : undefined;
  subscribe(poolAnnouncements.name, (message) => {
    const { root, device } = message as PoolAnnouncement;
    for (const folder of folders) {
      try {
        writeFileSync(join(folder, USED), '');
      } catch {
        // This process has outlived its launcher, or runs as another user.
      }
    }
    // Our addon cannot read the pool of a copy with other code.
    if (root === PACKAGE_ROOT && device !== null) report?.(device);
  });
}
