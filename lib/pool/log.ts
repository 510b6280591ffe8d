import { writeSync } from 'node:fs';
import { attempt } from '../base/errors';

/** With the `log` setting, writes one line to standard error, at once and from any thread. */
export function log(pool: { readonly config: { readonly log: boolean } }, text: string): void {
  if (!pool.config.log) return;
  const line = `vrampool[${process.pid}]: ${text.replace(/\s*[\n\r]\s*/g, ' ')}\n`;
  // A closed or full pipe must not fail the call that is being logged.
  attempt(() => writeSync(2, line));
}
