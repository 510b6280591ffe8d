// A checkup of everything between the settings and a working pool.
import { settingsInput, type PoolConfig } from '../../native/options';
import { SETTING_ADVICE } from './advice';
import { Checks, type Check } from './check';
import { checkDevices, checkHost, checkPages, type Gpu } from './devices';
import { checkLimits, checkSleep } from './models';
import { checkPool, checkSelfTest, checkTrace, type Flags } from './pools';
import { checkRuntimes } from './runtimes';
import { survey, type ParsedSettings } from '../../native/machine';

export interface Setting {
  name: string;
  value: string;
  /** The flag or variable that set it, or "default". */
  origin: string;
}

export interface Diagnosis {
  /** No check failed. */
  ok: boolean;
  checks: Check[];
  gpus: Gpu[];
  /** Empty if they could not be read. */
  settings: Setting[];
  /** What a pool ran with, if one opened. */
  config: PoolConfig | null;
}

function checkSettings(checks: Checks, { values, origins, warnings }: ParsedSettings): void {
  const count = Object.keys(origins).length;
  for (const text of warnings) checks.add('Settings', 'warning', text, 'Correct it or remove it.');
  if (warnings.length === 0) checks.add('Settings', 'ok', count ? `${count} set` : 'All defaults');
  if (origins.trace && values.trace !== 'off') checkTrace(checks, values.trace, origins.trace);
}

function settingsOf({ values, origins }: ParsedSettings): Setting[] {
  return Object.entries(values).map(([name, value]) => ({
    name,
    value,
    origin: origins[name as keyof PoolConfig] ?? 'default',
  }));
}

/** `flags` are pool options as command-line text. The variables come from the environment. */
export function diagnose(flags: Flags): Diagnosis {
  const checks = new Checks();
  const native = checks.attempt('Addon', true, survey, () => 'Do that, and run the doctor again.');
  if (!native) return { ok: false, checks: checks.list, gpus: [], settings: [], config: null };

  const read = (): ParsedSettings => native.readSettings(settingsInput(flags, true));
  const given = checks.attempt('Settings', true, read, () => SETTING_ADVICE);
  if (given) checkSettings(checks, given);
  // The hardware is still worth a look when a setting is bad.
  const { values, origins } =
    given ?? native.readSettings({ options: [], environment: [], flags: true });
  const { gpus, backend } = checkDevices(checks, values);
  checkHost(checks);
  const granularity = backend ? checkPages(checks, backend, values) : 0;

  // Naming the backend spares the pool's own warning about what the checks have said.
  const config = backend && checks.ok && checkPool(checks, { ...flags, backend }, origins.reserve);
  if (config) {
    checkLimits(checks, config, origins);
    checkSleep(checks, config, origins);
    checkSelfTest(checks, config, granularity);
  } else checks.add('Self-test', 'skipped', 'It needs the checks above to pass.');
  const gpu = backend === 'cuda' ? gpus[Number(values.device)] : undefined;
  if (backend) checkRuntimes(checks, backend, gpu);
  return {
    ok: checks.ok,
    checks: checks.list,
    gpus,
    settings: given ? settingsOf(given) : [],
    config: config ? { ...config, trace: values.trace === 'off' ? null : values.trace } : null,
  };
}
