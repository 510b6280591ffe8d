// Which GPU of a PyTorch file to read.
import { badFile } from '../../base/errors';

export interface ImportOptions {
  path: string;
  device: number | undefined;
  warn: (problem: string) => void;
}

/** The GPU that was asked for, else one that ran out of memory, else the first of `busiestFirst`. */
export function chooseGpu<Gpu extends { index: number }>(
  busiestFirst: Gpu[],
  ranOut: (gpu: Gpu) => boolean,
  { path, device, warn }: ImportOptions,
): Gpu | undefined {
  const present = busiestFirst
    .map(({ index }) => index)
    .sort((a, b) => a - b)
    .join(', ');
  if (device !== undefined && busiestFirst.length > 0) {
    const named = busiestFirst.find(({ index }) => index === device);
    if (!named) throw badFile(path, `has nothing for GPU ${device}, only ${present}`);
    return named;
  }
  const failed = busiestFirst.find(ranOut);
  const chosen = failed ?? busiestFirst[0];
  if (busiestFirst.length > 1) {
    const why = failed ? 'which ran out of memory' : 'the busiest';
    warn(`of GPUs ${present}, using ${chosen?.index}, ${why}; --snapshot-device picks another`);
  }
  return chosen;
}
