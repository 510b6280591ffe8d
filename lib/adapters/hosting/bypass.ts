// When an adapter leaves a runtime alone, and how it says so.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { warn } from '../../base/errors';

export type Runtime = 'onnxruntime-node' | 'node-llama-cpp';

/** The adapters use parts of these packages that are not public. */
const TESTED: Record<Runtime, { major: number; first: number; last: number }> = {
  'onnxruntime-node': { major: 1, first: 21, last: 31 },
  'node-llama-cpp': { major: 3, first: 22, last: 22 },
};

export function whyUntested(runtime: Runtime, version: string): string | undefined {
  const { major, first, last } = TESTED[runtime];
  const [given, minor = NaN] = version.split('.').map(Number);
  if (given === major && minor >= first && minor <= last) return undefined;
  const range = [...new Set([first, last])].map((one) => `${major}.${one}`).join(' to ');
  return `vrampool was tested with ${runtime} ${range}, and this is ${version}`;
}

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

export function warnOfBypass(what: string, reason: string): void {
  warnOnce(`${what} is outside the pool, so no limit holds for it: ${reason}.`);
}
