import { Command, InvalidArgumentError } from 'commander';
import { launch } from '../../run/launch';
import type { Address } from '../../run/metrics';
import { settingFlags } from '../../run/settings';
import { wholeNumber } from '../command';

function addressOf(text: string): Address {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]:|([^:]+):)?(\d+)$/.exec(text) ?? [];
  if (port === undefined) {
    throw new InvalidArgumentError('It must be a port, or a host and port such as 0.0.0.0:9464.');
  }
  return { host: bracketed ?? plain ?? '127.0.0.1', port: wholeNumber(0, 65535)(port) };
}

const HELP_ENDING = `
Examples:
  vrampool run --limit 6GiB -- npm start
  vrampool run --limit 80% --group api --metrics 9464 -- node server.js

Exit codes:
  The command's own, once it has started.
  2    a mistake in the arguments or the settings
  3    the operating system failed
  126  the command cannot be run
  127  the command was not found`;

/** The settings' flags come from the addon, which other commands must be able to do without. */
export function runCommand(withSettings: boolean): Command {
  const command = new Command('run')
    .summary('Run a program under a limit, with no change to its code')
    .description(
      'Runs a command, and serves ONNX Runtime and node-llama-cpp from the pool in every Node ' +
        'process that it starts. They share one limit, in a group of their own unless one is named.',
    )
    .usage('[options] -- COMMAND...')
    .argument('<COMMAND...>', 'The program and its arguments')
    .passThroughOptions()
    .option(
      '--metrics <[HOST:]PORT>',
      'Serve Prometheus metrics, by default on loopback',
      addressOf,
    )
    .addHelpText('after', HELP_ENDING)
    .action((words: [string, ...string[]], { metrics, ...settings }: { metrics?: Address }) =>
      launch(words, settings, metrics),
    );
  if (withSettings) for (const flag of settingFlags()) command.addOption(flag);
  return command;
}
