// A draft model evaluates in the background, where nobody handles a failure, so a timeout or a full
// queue would end the process. A draft that gets no turn predicts nothing instead. Its target checks
// every prediction, so the tokens are the same.
import { VrampoolError } from '../../base/errors';
import { warnOnce } from '../hosting/bypass';
import type { Sequence } from './types';

const drafts = new WeakSet<Sequence>();

function predictNothing(error: unknown): IteratorReturnResult<undefined> {
  if (!(error instanceof VrampoolError)) throw error;
  warnOnce(`A draft model got no turn (${error.code}), so its target goes on without predictions.`);
  return { done: true, value: undefined };
}

/** For a sequence that may have a `DraftSequenceTokenPredictor`. */
export function makeDraftOptional(target: Sequence): void {
  const draft = target.tokenPredictor?.draftSequence;
  if (!draft || drafts.has(draft)) return;
  drafts.add(draft);
  const prefill = draft.evaluateWithoutGeneratingNewTokens.bind(draft);
  draft.evaluateWithoutGeneratingNewTokens = (...args) => prefill(...args).catch(predictNothing);
  const evaluate = draft.evaluateWithMetadata.bind(draft);
  draft.evaluateWithMetadata = (...args) => {
    const tokens = evaluate(...args);
    const next = tokens.next.bind(tokens);
    tokens.next = (...input) => next(...input).catch(predictNothing);
    return tokens;
  };
}
