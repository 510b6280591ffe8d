// The pool's options as command-line flags. Their values stay text: the addon parses them.
import type { Command } from 'commander';

/** Those that decide where buffers go, and so what a replay gives. */
export function addPlacementFlags(command: Command): Command {
  return command
    .option('--reserve <SIZE>', 'Memory to take at the start and keep: 6GiB or 50%')
    .option('--limit <SIZE>', 'The most memory that the pool may hold: 22GiB or 90%')
    .option('--max-split-size <SIZE>', 'Keep freed blocks of at least this size whole')
    .option('--buckets-per-alloc <N>', 'Buckets in a slab of small buffers; 1 for no slabs')
    .option('--layout <NAME>', 'auto, pages or segments')
    .option('--page-size <SIZE>', 'A power of two from 2MiB, or auto');
}

/** Those, and the ones that change what the trace's work may do. */
export function addReplayFlags(command: Command): Command {
  return addPlacementFlags(command)
    .option('--tag-limits <LIMITS>', 'Limits by tag: batch=2GiB,chat=4GiB')
    .option('--model-limits <LIMITS>', 'Limits by model: chat=4GiB,ranker=25%')
    .option('--ignore-sleeps', 'Skip the recorded sleeps and setLimit calls: evict only as needed');
}

export function addPoolFlags(command: Command): Command {
  return addReplayFlags(command)
    .option('--backend <NAME>', 'auto, cuda, host or simulated')
    .option('--device <N>', 'Which GPU to use')
    .option('--idle-release-ms <MS>', 'Give back memory that stays unused this long')
    .option('--device-waits <BOOLEAN>', 'false forbids waits for the whole GPU')
    .option('--sleep-limit <SIZE>', 'The most RAM for sleeping models')
    .option('--sleep-dir <FOLDER>', 'Where sleeping models go that RAM does not hold')
    .option('--trace <FILE>', "Record the pool's allocations to this file")
    .option('--debug', 'Poison freed memory and check guard bytes');
}

/** The pool's options among a command's flags, once the command has taken out its own. */
export function poolOptionsOf(flags: object): Record<string, string> {
  return Object.fromEntries(Object.entries(flags).map(([name, value]) => [name, String(value)]));
}
