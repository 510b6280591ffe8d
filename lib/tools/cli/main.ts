#!/usr/bin/env node
// The `vrampool` program.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, CommanderError, InvalidArgumentError } from 'commander';
import { ExitCode } from './command';
import { runCommand } from './commands/run';
import { describeFailure } from './failure';
import { mistakeIn } from './mistake';
import { conclude, fail, print, warn } from './output';

const manifest = readFileSync(join(__dirname, '..', '..', '..', 'package.json'), 'utf8');
const { version } = JSON.parse(manifest) as { version: string };

/** Commander would take the flag that follows for the value. After `=`, any text is a value. */
function requireValue(text: string, flag: string | undefined): string {
  const inline = process.argv.includes(`${flag}=${text}`) || !process.argv.includes(text);
  if (text !== '' && (inline || !text.startsWith('--'))) return text;
  throw new InvalidArgumentError('It needs a value.');
}

async function main(): Promise<void> {
  const program = new Command('vrampool')
    .description('Tools for vrampool, a CUDA caching allocator for Node inference servers.')
    .version(version, '-v, --version', 'Show the version')
    .helpCommand('help [command]', 'Explain a command')
    .enablePositionalOptions()
    // That flag is for output.ts, and no command's.
    .hook('preAction', (_, command) => {
      delete command.opts().json;
    });
  const words = process.argv.slice(2).filter((word) => word !== '--json');
  program.addCommand(runCommand(words[words[0] === 'help' ? 1 : 0] === 'run'));
  // Loading the other commands would delay the start of the user's program.
  if (words[0] !== 'run') {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- as above
    const { tools } = require('./commands') as typeof import('./commands');
    for (const command of tools) program.addCommand(command);
  }

  let written = '';
  for (const command of [program, ...program.commands]) {
    for (const flag of command.options)
      if (flag.required && !flag.parseArg) flag.argParser((text) => requireValue(text, flag.long));
    command
      .option('--json', 'Print one JSON object, for errors too')
      .helpOption('-h, --help', 'Show this help')
      .showSuggestionAfterError(false)
      .configureOutput({ writeOut: (text) => (written += text), writeErr: () => undefined })
      .exitOverride((error) => {
        throw error.exitCode === 0 ? error : mistakeIn(command, error);
      });
  }

  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    const text = written.trimEnd();
    const json = error.code === 'commander.version' ? { version } : { help: text };
    await conclude({ json, text: [text] });
  }
}

// A reader that has left, as `head` does, is no failure. A full disk is.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') return;
  print(process.stderr, `vrampool: ${describeFailure(error).message}`);
  process.exit(ExitCode.system);
});
process.stderr.on('error', () => undefined);
process.removeAllListeners('warning').on('warning', ({ message }) => warn(message));

main().catch(fail);
