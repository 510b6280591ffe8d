// A model's needs set against a machine.
import { sum } from '../base/numbers';
import { formatSize } from '../base/size';
import type { Machine } from './machine';
import { POOL_ALLOWANCE, type Needs } from './needs';
import type { Wishes } from './options';
import type { MemoryPlan } from './types';

const MiB = 2 ** 20;
/** A pool rounds its limit down to its smallest page, and no automatic one is above this. */
export const LIMIT_STEP = 16 * MiB;
const DEFAULT_HEADROOM = { gpu: 1024 * MiB, cpu: 256 * MiB };
/** node-llama-cpp leaves this share of the limit free, up to that many bytes. */
const MARGIN = { share: 0.08, bytes: Math.floor(1.6 * 1024 * MiB) };

type Counts = Pick<MemoryPlan, 'maxRequests' | 'layers' | 'maxLayers'>;

/** The least limit that leaves `bytes` beside the margin. */
export function withMargin(bytes: number): number {
  return Math.min(Math.ceil(bytes / (1 - MARGIN.share)), bytes + MARGIN.bytes);
}

function withoutMargin(limit: number): number {
  return Math.max(Math.floor(limit * (1 - MARGIN.share)), limit - MARGIN.bytes);
}

/** Takes the largest layers first, so that any choice of that many fits. */
function layersThatFit(needs: Needs, { requests, activations }: Wishes, room: number) {
  const { layerBytes, cacheBytes, loadedWeightBytes } = needs;
  if (layerBytes.length === 0 || cacheBytes === null || !loadedWeightBytes) return null;
  const left = room - requests * activations - (loadedWeightBytes - sum(layerBytes));
  const cache = requests * (cacheBytes + needs.workBytesPerRequest);
  let weights = 0;
  return layerBytes
    .toSorted((a, b) => b - a)
    .filter((bytes, index) => {
      weights += bytes;
      return weights + (cache * (index + 1)) / layerBytes.length <= left;
    }).length;
}

function remedy(counts: Counts, weightsFit: boolean, machine: Machine): string {
  const { maxRequests, maxLayers, layers } = counts;
  if (maxRequests) return `Serve at most ${maxRequests} at once, or shorten the context.`;
  if (weightsFit) return 'The weights fit, but no request does: shorten the context.';
  const offload =
    machine.discrete && maxLayers
      ? `Keep ${maxLayers} of its ${layers} layers on the GPU and the rest on the host, or use`
      : 'Use';
  return `${offload} a smaller or quantised model.`;
}

function roomForLoading(machine: Machine, limitBytes: number, fixedBytes: number): number {
  const { device, host, discrete } = machine;
  if (device.kind === 'cpu') return limitBytes;
  return discrete ? host.bytes : Math.max(0, Math.min(host.bytes, limitBytes - fixedBytes));
}

/** The plan's figures, and `leastBytes`: what is known to be needed, without a runtime's margin. */
export function fitOf(needs: Needs, machine: Machine, wishes: Wishes) {
  const { device, host } = machine;
  const headroom = wishes.headroom ?? DEFAULT_HEADROOM[device.kind];
  const limitBytes =
    Math.max(0, Math.floor((device.availableBytes - headroom) / LIMIT_STEP)) * LIMIT_STEP;
  const { loadedWeightBytes, workBytes, workBytesPerRequest, keepsMargin } = needs;
  const room = keepsMargin ? withoutMargin(limitBytes) : limitBytes;
  const fixedBytes = (loadedWeightBytes ?? 0) + POOL_ALLOWANCE;
  const weightsFit = fixedBytes <= room;
  const requestBytes = needs.cacheBytes === null ? null : needs.cacheBytes + wishes.activations;
  const eachBytes = (requestBytes ?? wishes.activations) + workBytesPerRequest;
  const leastBytes = fixedBytes + workBytes + wishes.requests * eachBytes;
  const neededBytes = keepsMargin ? withMargin(leastBytes) : leastBytes;
  const known = requestBytes !== null && loadedWeightBytes !== null;
  const countable = Math.max(0, Math.floor((room - fixedBytes - workBytes) / eachBytes));
  const figures = {
    requestBytes,
    runtimeBytes: neededBytes - leastBytes + workBytes + wishes.requests * workBytesPerRequest,
    neededBytes: known ? neededBytes : null,
    limitBytes,
    maxRequests: !weightsFit ? 0 : known && requestBytes > 0 ? countable : null,
    layers: needs.layerBytes.length || null,
    maxLayers: layersThatFit(needs, wishes, room - POOL_ALLOWANCE - workBytes),
  };

  const problems: string[] = [];
  if (leastBytes > room) {
    problems.push(
      `It needs ${known ? '' : 'at least '}${formatSize(neededBytes)}, and ` +
        `${device.name} has ${formatSize(limitBytes)} after ${formatSize(headroom)} of headroom. ` +
        (loadedWeightBytes === null
          ? 'Shorten the context.'
          : remedy(figures, weightsFit, machine)),
    );
  }
  const hostRoom = roomForLoading(machine, limitBytes, fixedBytes);
  if (needs.hostLoadBytes > hostRoom && (machine.discrete || weightsFit)) {
    problems.push(
      `Loading it needs ${formatSize(needs.hostLoadBytes)} of RAM, and ${host.name} has ` +
        `${formatSize(hostRoom)} for that. Give it more, or use a model in smaller files.`,
    );
  }
  return { fits: problems.length > 0 ? false : known || null, problems, ...figures, leastBytes };
}
