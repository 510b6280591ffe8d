// All that the program writes: a result as text or JSON, warnings, progress and failures.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { printable } from '../../base/table';
import { progress } from '../progress';
import { ExitCode } from './command';
import { describeFailure } from './failure';

export interface Outcome {
  /** What --json prints. */
  json: object;
  /** What is printed otherwise: paragraphs, of which empty ones are left out. */
  text: string[];
  exitCode?: ExitCode;
}

const warnings = new Set<string>();

// Not left to the parser, which stops at the first mistake.
const wantsJson = process.argv.find((arg) => arg === '--json' || arg === '--') === '--json';

/** Lines to paste into a shell. */
export function exportLines(variables: Record<string, string>): string {
  return Object.entries(variables)
    .map(([name, value]) => `export ${name}=${value}`)
    .join('\n');
}

export function print(stream: NodeJS.WriteStream, text: string): void {
  progress.clear();
  stream.write(`${text.split('\n').map(printable).join('\n')}\n`);
}

/** Lets the next result replace the last one, on a terminal. */
export function clearScreen(): void {
  if (process.stdout.isTTY && !wantsJson) process.stdout.write('\x1b[H\x1b[J');
}

function printJson(object: object): void {
  progress.clear();
  const whole = warnings.size > 0 ? { warnings: [...warnings], ...object } : object;
  process.stdout.write(`${JSON.stringify(whole)}\n`);
}

/** Writes to standard error, once for each text. With --json it also joins `warnings`. */
export function warn(message: string): void {
  if (!warnings.has(message)) print(process.stderr, `vrampool: warning: ${message}`);
  warnings.add(message);
}

export async function conclude({ json, text, exitCode = ExitCode.ok }: Outcome): Promise<void> {
  // The addon's warnings arrive in the next full turn of the event loop.
  await nextTurn();
  await nextTurn();
  if (wantsJson) printJson(json);
  else print(process.stdout, text.filter(Boolean).join('\n\n'));
  process.exitCode = exitCode;
}

export function fail(error: unknown): void {
  const { exitCode, code, message } = describeFailure(error);
  print(process.stderr, `vrampool: ${message}`);
  if (wantsJson) printJson({ error: { code, message } });
  process.exitCode = exitCode;
}
