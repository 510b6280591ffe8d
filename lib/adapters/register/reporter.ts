// A thread that gives the launcher a shared pool's statistics, also while the program is busy.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { workerData } from 'node:worker_threads';
import { getPool } from '../../api/shared';
import type { MemberSample } from '../../prometheus/text';
import type { ReporterData } from './launcher';

const { folders, device } = workerData as ReporterData;
const pool = getPool(device);

for (const folder of folders) {
  createServer((socket) => {
    const sample: MemberSample = { pid: process.pid, device: pool.device, stats: pool.stats() };
    // The launcher hangs up on an answer that comes too late.
    socket.on('error', () => undefined).end(JSON.stringify(sample));
  }).listen(join(folder, randomUUID()));
}
