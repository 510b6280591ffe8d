// The commands other than `run`, in the order of the help.
import { doctorCommand } from './doctor';
import { planCommand } from './plan';
import { replayCommand } from './replay';
import { reportCommand } from './report';
import { statusCommand } from './status';
import { tuneCommand } from './tune';

export const tools = [
  doctorCommand,
  statusCommand,
  planCommand,
  replayCommand,
  tuneCommand,
  reportCommand,
];
