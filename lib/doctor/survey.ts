// What the addon can tell about the machine and the settings without opening a pool.
import { binding } from '../native';
import type { PoolConfig, SettingsInput } from '../options';

export interface SurveyedDevice {
  ordinal: number;
  name: string;
  totalBytes: number;
  cudaVersion: string | null;
  computeCapability: string | null;
}

export interface ParsedSettings {
  /** As a user would write them. */
  values: Record<keyof PoolConfig, string>;
  /** For each option that was set, the flag or variable that set it. */
  origins: Partial<Record<keyof PoolConfig, string>>;
  warnings: string[];
}

/** An ordinal of null is the host, whose size is the RAM that this process may use. */
interface Survey {
  readSettings(input: SettingsInput): ParsedSettings;
  /** `absence` says why there are none. Throws if a driver is present but broken. */
  listGpus(): { gpus: SurveyedDevice[]; absence: string };
  measureMemory(ordinal: number | null): { device: SurveyedDevice; freeBytes: number };
  probePages(ordinal: number | null): { granularity: number | null; problem: string };
}

export function survey(): Survey {
  return binding<Survey>('doctor');
}
