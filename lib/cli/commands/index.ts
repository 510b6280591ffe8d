// The commands, in the order of the help. Each is loaded only when it is used.
import type { Command } from '../command';

interface Entry {
  summary: string;
  load(): Promise<{ command: Command }>;
}

export const commands = new Map<string, Entry>([
  [
    'doctor',
    { summary: 'Check the driver, the GPUs and the settings', load: () => import('./doctor.js') },
  ],
  ['plan', { summary: 'Say whether a model fits a GPU', load: () => import('./plan.js') }],
  [
    'replay',
    {
      summary: 'Run a trace through the allocator and measure it',
      load: () => import('./replay.js'),
    },
  ],
  ['tune', { summary: 'Find the best settings for a trace', load: () => import('./tune.js') }],
  ['report', { summary: 'Draw a trace as a web page', load: () => import('./report.js') }],
  [
    'plan',
    {
      summary: 'Say whether a model fits a GPU, and which variables to set',
      load: () => import('./plan.js'),
    },
  ],
]);
