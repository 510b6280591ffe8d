import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { attempt, quoteName, VrampoolError } from '../../../base/errors';
import { formatCount, formatSize } from '../../../base/size';
import { table } from '../../../base/table';
import { type GroupStatus, type MemberStatus, nativeGroups } from '../../../native/groups';
import { survey } from '../../../native/machine';
import { settingsInput } from '../../../native/options';
import { ExitCode, helpEnding } from '../command';
import { clearScreen, conclude, type Outcome, warn } from '../output';

const MEMBERS = ['Process', 'Holds', 'Keeps', 'Reserve', 'Limit', 'Asks for', 'Queue', 'Waits for'];
const MODELS = ['Process', 'Model', 'State', 'On device', 'Off device', 'Wakes', 'Moving'];
const WATCH_INTERVAL_MS = 1000;

function memberRow(member: MemberStatus): string[] {
  const { reservedBytes, keptBytes, reserveBytes, limitBytes, waitingBytes } = member;
  const sizes = [reservedBytes, keptBytes, reserveBytes, limitBytes, waitingBytes].map(formatSize);
  const queue = [formatCount(member.queueDepth), member.waitingFor ?? ''];
  return [String(member.pid), ...sizes, ...queue, member.responsive ? '' : 'does not answer'];
}

function modelRows({ pid, models, unlistedModels }: MemberStatus): string[][] {
  const rows = models.map(({ name, state, deviceBytes, savedBytes, wakes, movingMs }) => [
    String(pid),
    quoteName(name),
    state,
    ...[deviceBytes, savedBytes].map(formatSize),
    formatCount(wakes),
    `${(movingMs / 1000).toFixed(2)} s`,
  ]);
  if (unlistedModels > 0) rows.push([String(pid), `and ${formatCount(unlistedModels)} more`]);
  return rows;
}

function describe({ name, device, reservedBytes, limitBytes, members }: GroupStatus): string[] {
  const held = `${formatSize(reservedBytes)} held of ${formatSize(limitBytes)}`;
  const models = members.flatMap(modelRows);
  return [
    [
      table([[`Group ${quoteName(name)} on ${device}: ${held}`]]),
      table([MEMBERS, ...members.map(memberRow)], { right: [1, 2, 3, 4, 5, 6], indent: '  ' }),
    ].join('\n'),
    models.length > 0 ? table([MODELS, ...models], { right: [3, 4, 5, 6], indent: '  ' }) : '',
  ];
}

/** One bad file must not hide the others. */
function allGroups(): GroupStatus[] {
  return nativeGroups()
    .names()
    .flatMap((name) => {
      const found = attempt(() => nativeGroups().status(name));
      if (!(found instanceof VrampoolError)) return found;
      warn(found.message);
      return [];
    });
}

function run(given: string | undefined): Outcome {
  const { values } = survey().readSettings(settingsInput({ group: given }, true));
  const name = values.group === 'off' ? undefined : values.group;
  const groups = name === undefined ? allGroups() : nativeGroups().status(name);
  const none = name === undefined ? 'No group has members.' : `${quoteName(name)} has no members.`;
  return {
    json: { groups },
    text: groups.length > 0 ? groups.flatMap(describe) : [none],
    exitCode: groups.length > 0 ? ExitCode.ok : ExitCode.negative,
  };
}

/** Until a signal ends it, or its reader leaves. */
async function watch(group: string | undefined): Promise<void> {
  const reader = { left: false };
  process.stdout.once('error', () => (reader.left = true));
  while (!reader.left) {
    const outcome = run(group);
    clearScreen();
    await conclude({ ...outcome, exitCode: ExitCode.ok });
    await sleep(WATCH_INTERVAL_MS);
  }
}

const EXAMPLES = ['vrampool status', 'vrampool status --watch', 'vrampool status api --json'];

export const statusCommand = new Command('status')
  .summary('List the processes that share a limit')
  .description(
    'Lists the members of a group, device by device, with what each holds, its queue and its models. ' +
      '"Keeps" is what a member could not give up. It does not join the group.',
  )
  .argument('[GROUP]', "A name or a path (default: VRAMPOOL_GROUP, or else all this user's names)")
  .option('-w, --watch', 'Show it again every second, until interrupted')
  .addHelpText('after', helpEnding(EXAMPLES, 'there are no members'))
  .action((group: string | undefined, flags: { watch?: true }) =>
    flags.watch ? watch(group) : conclude(run(group)),
  );
