// A plan as the variables that give it.
import type { Plan } from './plan';
import { DEFAULT_KNOBS } from './tune';

const DEFAULTS: Record<string, string | undefined> = { ...DEFAULT_KNOBS, layout: 'pages' };
const ORDER = ['limit', 'reserve', 'layout', 'pageSize', 'bucketsPerAlloc', 'maxSplitSize'];

/** A default is left out, unless a variable that is set now would otherwise override it. */
export function variablesOf(plan: Plan): Record<string, string> {
  const variables: Record<string, string> = {};
  for (const option of ORDER) {
    const name = `VRAMPOOL_${option.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
    const text = plan.options[option] ?? '';
    if (text !== DEFAULTS[option] || process.env[name] || process.env.VRAMPOOL_ALLOC_CONF) {
      variables[name] = text;
    }
  }
  return variables;
}
