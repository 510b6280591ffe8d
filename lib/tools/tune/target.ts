// The device that the settings are meant for.
import { attempt, VrampoolError } from '../../base/errors';
import { REPEATABLE, replay, type OptionTexts } from '../trace/replay';
import type { Trace } from '../trace/trace';

/**
 * The user's options, with the layout and the limit of this machine's GPU. Undefined if there is
 * none, or if a layout and a limit in bytes describe another machine.
 */
export function askGpu(trace: Trace, options: OptionTexts): OptionTexts | undefined {
  const { limit, ...others } = options;
  const limitIsBytes = limit !== undefined && !limit.includes('%');
  if (limitIsBytes && options.layout) return undefined;
  const empty = { ...trace, rows: 0, slots: 0, streams: 1, tags: [], models: [] };
  const settings = { ...(limitIsBytes ? others : options), ...REPEATABLE };
  const gpu = attempt(() => replay(empty, { ...settings, backend: 'cuda', reserve: '0' }).config);
  if (gpu instanceof VrampoolError) return undefined;
  return { ...options, layout: gpu.layout, limit: limitIsBytes ? limit : String(gpu.limit) };
}
