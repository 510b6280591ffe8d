// Warnings of settings that a replay does not apply, or that its trace gives nothing to act on.
import { quoteName } from '../../base/errors';
import { native } from '../../models/binding';
import type { PoolConfig } from '../../native/options';
import type { Trace } from '../trace/trace';
import { warn } from './output';

const LIMITS = [
  { option: 'tagLimits', flag: '--tag-limits', variable: 'VRAMPOOL_TAG_LIMITS' },
  { option: 'modelLimits', flag: '--model-limits', variable: 'VRAMPOOL_MODEL_LIMITS' },
] as const;

export function warnOfVariables(flags: object): void {
  for (const { option, flag, variable } of LIMITS) {
    if (!process.env[variable]?.trim() || option in flags) continue;
    warn(`${variable} is not applied to the trace. To try such limits, use replay ${flag}.`);
  }
}

export function warnOfFlags(trace: Trace, flags: object, config: PoolConfig): void {
  const known = { tagLimits: trace.tags, modelLimits: trace.models.map(({ name }) => name) };
  for (const { option, flag } of LIMITS) {
    for (const name of Object.keys(config[option])) {
      const covers = (one: string): boolean =>
        option === 'modelLimits' ? native().matches(name, one) : one === name;
      if (known[option].some(covers)) continue;
      warn(`${flag} names ${quoteName(name)}, which is not in the trace.`);
    }
  }
  if (config.backend === 'simulated' && ('sleepLimit' in flags || 'sleepDir' in flags)) {
    warn(
      '--sleep-limit and --sleep-dir need --backend host or cuda: a simulated model has no bytes.',
    );
  }
  if (config.layout === 'segments' && trace.models.length > 0) {
    warn('Models cannot sleep in segments, so they leave only where the trace unloads them.');
  }
}
