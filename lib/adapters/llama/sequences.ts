// node-llama-cpp keeps a sequence's tokens, and llama.cpp the cache that was computed from them. A
// call changes the two in several steps, and the lease of any step may be refused or given up.
import { VrampoolError } from '../../base/errors';
import { warnOnce } from '../hosting/bypass';
import { whyLacking } from '../hosting/shape';
import { replyIn } from './replies';
import type { Sequence } from './types';

const PRIVATE = [
  '_contextTokens',
  '_loadedTokenPredictions',
  '_decodeTokens',
  '_eraseContextTokenRanges',
  'evaluateWithMetadata',
];

/** Their cache may not match their tokens, so it is computed again before it is next read. */
const stale = new WeakSet<Sequence>();

/** If the pool fails the call, the sequence keeps the tokens that it had, and it can be repeated. */
async function allOrNothing<T>(
  sequence: Sequence,
  call: () => Promise<T>,
  decodedSome = (): boolean => false,
): Promise<T> {
  const list = sequence._contextTokens;
  const tokens = list.slice();
  const index = sequence._nextTokenIndex;
  const predictions = sequence._loadedTokenPredictions.slice();
  try {
    return await call();
  } catch (error) {
    const edited = sequence._contextTokens !== list || list.length !== tokens.length;
    const ours =
      error instanceof VrampoolError || error === replyIn(sequence.context)?.signal?.reason;
    if (ours && (edited || decodedSome())) {
      sequence._contextTokens = tokens;
      sequence._nextTokenIndex = index;
      sequence._loadedTokenPredictions = predictions;
      stale.add(sequence);
    }
    throw error;
  }
}

async function recompute(sequence: Sequence): Promise<void> {
  const { _sequenceId: sequenceId, _contextTokens: list, context, tokenMeter } = sequence;
  // Early releases leave the old tokens in front when they evaluate a sequence again.
  const tokens = list.slice(list.length - sequence._nextTokenIndex);
  // Once it is disposed of, its id may be another sequence's.
  sequence._ensureNotDisposed();
  sequence._checkpoints?.clearAllCheckpoints();
  context._ctx.clearLater(sequenceId);
  if (tokens.length > 0) {
    const batch = { sequenceId, firstTokenSequenceIndex: 0, tokens, logits: [], tokenMeter };
    await context._decodeTokens(batch, () => null);
  }
  stale.delete(sequence);
}

/** False if this release's sequences cannot be adapted. */
export function keepConsistent(sequence: Sequence): boolean {
  const missing = PRIVATE.filter((name) => !(name in sequence));
  if (missing.length > 0) {
    warnOnce(`Dispose of a llama sequence if a call on it is refused: ${whyLacking(missing)}.`);
    return false;
  }
  let recomputing: Promise<void> | undefined;
  const refresh = (): Promise<void> =>
    (recomputing ??= recompute(sequence).finally(() => (recomputing = undefined)));

  const decode = sequence._decodeTokens.bind(sequence);
  sequence._decodeTokens = async (tokens, logits, priority, meter, shift, mapper, afterBatch) => {
    if (stale.has(sequence)) await refresh();
    // Releases without checkpoints do not report their batches.
    let decodedSome = !sequence._checkpoints;
    const noteBatch = (length: number): unknown => {
      decodedSome = true;
      return afterBatch?.(length);
    };
    const call = () => decode(tokens, logits, priority, meter, shift, mapper, noteBatch);
    return allOrNothing(sequence, call, () => decodedSome);
  };

  const save = sequence.saveStateToFile.bind(sequence);
  sequence.saveStateToFile = async (...args) => {
    if (stale.has(sequence)) await refresh();
    return save(...args);
  };

  const load = sequence.loadStateFromFile.bind(sequence);
  sequence.loadStateFromFile = async (...args) => {
    await allOrNothing(sequence, () => load(...args));
    stale.delete(sequence);
  };

  const copy = sequence._copyStateFromOtherSequence?.bind(sequence);
  if (copy) {
    sequence._copyStateFromOtherSequence = (source, end) => {
      if (stale.has(source)) stale.add(sequence);
      return allOrNothing(sequence, () => copy(source, end));
    };
  }

  const erase = sequence._eraseContextTokenRanges.bind(sequence);
  sequence._eraseContextTokenRanges = (...args) => allOrNothing(sequence, () => erase(...args));
  return true;
}
