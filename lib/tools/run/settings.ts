// The addon's table of settings as flags, and those flags as the variables of a command.
import { resolve } from 'node:path';
import { Command, Option } from 'commander';
import { attempt, makeError, quote } from '../../base/errors';
import { survey } from '../../native/machine';
import { settingsInput } from '../../native/options';
import { addPoolFlags, poolOptionsOf } from '../cli/pool-flags';

type Texts = Record<string, string>;

/** The command's processes may work in other folders, so these are made absolute. */
const PATHS = ['trace', 'sleepDir'];

const flagOf = (name: string): string => `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
const variableOf = (name: string): string =>
  `VRAMPOOL_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;

function valuesOf(options: Texts, variables: Texts): Texts {
  const input = { options: Object.entries(options), environment: Object.entries(variables) };
  return survey().readSettings({ ...input, flags: true }).values;
}

export function settingFlags(): Option[] {
  const described = addPoolFlags(new Command()).options;
  return Object.entries(valuesOf({}, {})).map(([name, unset]) => {
    const flag = flagOf(name);
    const known = described.find(({ long }) => long === flag);
    if (known) return known;
    if (unset === 'false') return new Option(flag, `Turns ${variableOf(name)} on`);
    return new Option(`${flag} <VALUE>`, `Sets ${variableOf(name)} (default: ${unset})`);
  });
}

/** A variable loses the quotes around it and may not end in a comment, unlike a flag's value. */
function variableText(name: string, text: string): string {
  const meant = valuesOf({ [name]: text }, {})[name];
  const found = [text, `"${text}"`, `'${text}'`].find(
    (written) => attempt(() => valuesOf({}, { [variableOf(name)]: written })[name]) === meant,
  );
  if (found !== undefined) return found;
  throw makeError(
    'CONFIG',
    `${variableOf(name)} cannot hold the ${quote(text)} of ${flagOf(name)}.`,
  );
}

/**
 * The variables that say what the flags do, and the group that either names, which may be `off`.
 * It throws for a bad setting, so that the command does not start with one.
 */
export function readFlags(flags: object): { variables: Texts; group: string | undefined } {
  const options = poolOptionsOf(flags);
  const parsed = survey().readSettings(settingsInput(options, true));
  const values: Texts = parsed.values;
  for (const name of PATHS) {
    const path = values[name] ?? 'off';
    if (name in parsed.origins && path !== 'off') options[name] = resolve(path);
  }
  const entries = Object.entries(options).map(([name, text]): [string, string] => [
    variableOf(name),
    variableText(name, text),
  ]);
  return {
    variables: Object.fromEntries(entries),
    group: 'group' in parsed.origins ? values.group : undefined,
  };
}
