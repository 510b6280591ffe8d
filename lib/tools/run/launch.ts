// Runs a command with the preload and the settings in its environment, and ends as it does.
import { spawn } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import type { Server } from 'node:http';
import { constants, tmpdir } from 'node:os';
import { basename, delimiter, join } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { RUN_FOLDERS, SOCKETS, USED } from '../../adapters/register/launcher';
import { attempt, makeError, quoteName } from '../../base/errors';
import { type GroupStats, nativeGroups } from '../../native/groups';
import { print, warn } from '../cli/output';
import type { Address } from './metrics';
import { readFlags } from './settings';
import { SignalRelay } from './signals';

/** Where the addon keeps named groups. It is writable even in a read-only container. */
const SHARED_MEMORY = '/dev/shm';
/** We end by the command's signal only if that dumps no core, which would replace its own. */
const REPEATED: readonly string[] = ['SIGHUP', 'SIGINT', 'SIGKILL', 'SIGTERM'];

const NOTHING_SERVED =
  'No runtime was served, so no limit held. The command loaded no model with onnxruntime-node or ' +
  'node-llama-cpp that vrampool can serve, or left that to a daemon, such as that of PM2, or to a ' +
  'process without its NODE_OPTIONS. See docs/deployment.md.';

type Ending = { code: number; signal?: NodeJS.Signals } | NodeJS.ErrnoException;

function nodeOptions(): string {
  const preload = require.resolve('../../adapters/register').replace(/["\\]/g, '\\$&');
  return `--require "${preload}" ${process.env.NODE_OPTIONS ?? ''}`.trimEnd();
}

/** A group has no file until its first member comes. */
function statusOf(group: string): GroupStats[] {
  const status = group === 'off' ? [] : attempt(() => nativeGroups().status(group));
  return Array.isArray(status) ? status : [];
}

/** The launcher's private folder. A run needs shared memory only for a group of its own. */
function makeFolder(group: string | undefined): string {
  try {
    return mkdtempSync(join(SHARED_MEMORY, 'vrampool-run-'));
  } catch (cause) {
    if (group !== undefined) return mkdtempSync(join(tmpdir(), 'vrampool-run-'));
    const advice = 'Make it writable, or give --group the path of a file.';
    throw makeError('CONFIG', `Cannot make a group in ${SHARED_MEMORY}. ${advice}`, { cause });
  }
}

function runToEnd(
  [program, ...args]: [string, ...string[]],
  variables: Record<string, string>,
  signals: SignalRelay,
): Promise<Ending> {
  return new Promise<Ending>((resolve) => {
    const child = spawn(program, args, { stdio: 'inherit', env: { ...process.env, ...variables } });
    child.on('error', (error) => {
      // The same event tells of a signal that could not be passed on.
      if (child.pid === undefined) resolve(error);
    });
    child.on('exit', (code, signal) => {
      resolve(signal ? { code: 128 + constants.signals[signal], signal } : { code: code ?? 0 });
    });
    if (child.pid !== undefined) signals.passTo(child);
  }).catch((error: unknown) => error as Error);
}

function warnOfSurvivors(group: string): void {
  const pids = statusOf(group).flatMap(({ members }) => members.map(({ pid }) => pid));
  if (pids.length === 0) return;
  warn(
    `The command has left processes running (${[...new Set(pids)].join(', ')}). They keep their ` +
      'limit, but later ones will not share it. For a daemon, name a group with --group.',
  );
}

function endAs(ending: Ending, program: string): void {
  if (ending instanceof Error) {
    const missing = ending.code === 'ENOENT';
    const problem = getSystemErrorMap().get(ending.errno ?? 0)?.[1] ?? ending.message;
    print(
      process.stderr,
      `vrampool: Cannot run ${quoteName(program)}: ${missing ? 'command not found' : problem}.`,
    );
    process.exitCode = missing ? 127 : 126;
    return;
  }
  // A container's first process cannot kill itself, so there the code tells of the signal.
  process.exitCode = ending.code;
  if (ending.signal && REPEATED.includes(ending.signal)) process.kill(process.pid, ending.signal);
}

export async function launch(
  command: [string, ...string[]],
  flags: object,
  address: Address | undefined,
): Promise<void> {
  const { variables, group: named } = readFlags(flags);
  const signals = new SignalRelay();
  const folder = makeFolder(named);
  const own = basename(folder).replace('vrampool-', '');
  const ownFile = join(SHARED_MEMORY, `vrampool-${process.geteuid?.() ?? 0}-${own}`);
  let server: Server | undefined;
  let ending: Ending;
  try {
    if (address) {
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- a run without them starts sooner
      const { serveMetrics } = require('./metrics') as typeof import('./metrics');
      server = await serveMetrics(address, join(folder, SOCKETS), () => statusOf(named ?? own));
    }
    const environment = {
      ...variables,
      ...(named === undefined && { VRAMPOOL_GROUP: own }),
      NODE_OPTIONS: nodeOptions(),
      [RUN_FOLDERS]: [folder, process.env[RUN_FOLDERS]].filter(Boolean).join(delimiter),
    };
    ending = await runToEnd(command, environment, signals);
    // A C or Python member writes nothing in our folder, but it does make the group's file.
    const used = existsSync(join(folder, USED)) || existsSync(ownFile);
    if (!used && !(ending instanceof Error)) warn(NOTHING_SERVED);
    warnOfSurvivors(own);
  } finally {
    server?.close().closeAllConnections();
    // A process that outlives the command may be adding its socket.
    for (const path of [ownFile, folder])
      rmSync(path, { recursive: true, force: true, maxRetries: 3 });
    await signals.close();
  }
  endAs(ending, command[0]);
}
