// When an adapter leaves a runtime alone, and how it says so.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { makeError, warn } from '../../base/errors';
import { settingsInput } from '../../native/options';
import { nativePools } from '../../native/pools';
import type { Pool } from '../../pool/pool';
import { requireBackend } from './backend';

/** The version of the package that a file belongs to. */
export function versionAround(file: string): string {
  const folder = dirname(file);
  const manifest = join(folder, 'package.json');
  const { version } = existsSync(manifest)
    ? (JSON.parse(readFileSync(manifest, 'utf8')) as { version?: string })
    : {};
  return version ?? (folder === file ? 'an unknown version' : versionAround(folder));
}

const said = new Set<string>();

export function warnOnce(message: string): void {
  if (!said.has(message)) warn(message);
  said.add(message);
}

/** Warns, or throws if the pool, by default the shared one, is `strict`. It opens no pool. */
export function bypass(what: string, reason: string, pool?: Pool): void {
  if (!pool) requireBackend();
  if (pool?.config.strict ?? nativePools().sharedStrict(settingsInput({}))) {
    const message = `${what} cannot be served, which strict (VRAMPOOL_STRICT) forbids: ${reason}.`;
    throw makeError('CONFIG', message);
  }
  warnOnce(`${what} is outside the pool, so no limit holds for it: ${reason}.`);
}

export function warnOfPinning(what: string, reason: string): void {
  warnOnce(`The limit holds for ${what}, but its models will not sleep: ${reason}.`);
}
