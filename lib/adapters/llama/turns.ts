// A request waits for its model's turn before it joins a batch or takes a lock that others share.
// So its timeout or its signal ends its own wait, and nobody else's.
import type { ModelHandle } from '../../models/handle';
import { PRESENCE } from '../../models/options';
import { Flag } from '../../pool/admission/binding';
import { lease } from '../hosting/hosting';
import type { Lifetime } from './lifetime';
import { replyIn } from './replies';
import type { Sequence } from './types';

/** Has the sequence's calls run in leases of `handle`. Those of an embedding context are no stream. */
export function takeTurns(sequence: Sequence, handle: ModelHandle, lifetime: Lifetime): void {
  const { context } = sequence;
  /** The token that is being asked for is not the first of its evaluation. */
  let goesOn = false;

  const inTurn = <T>(call: () => Promise<T>, generates = false): Promise<T> => {
    if (context.disposed) return call();
    const reply = replyIn(context);
    // A reply that stops on an abort can be stopped only where it expects a token.
    const signal = reply?.stopsOnAbort && !generates ? undefined : reply?.signal;
    const flags =
      (context._embeddings ? 0 : Flag.Streaming) |
      (goesOn || reply?.progress.begun ? Flag.Begun : 0);
    return lease(handle, call, { ...PRESENCE, flags, signal: lifetime.signalWith(signal) });
  };

  const decode = sequence._decodeTokens.bind(sequence);
  sequence._decodeTokens = (tokens, logits, ...rest) =>
    inTurn(() => decode(tokens, logits, ...rest), logits.length > 0);
  const save = sequence.saveStateToFile.bind(sequence);
  sequence.saveStateToFile = (...args) => inTurn(() => save(...args));
  const load = sequence.loadStateFromFile.bind(sequence);
  sequence.loadStateFromFile = (...args) => inTurn(() => load(...args));

  const evaluate = sequence.evaluateWithMetadata.bind(sequence);
  sequence.evaluateWithMetadata = (...args) => {
    const tokens = evaluate(...args);
    const next = tokens.next.bind(tokens);
    let begun = false;
    tokens.next = async (...input) => {
      const reply = replyIn(context);
      goesOn = begun;
      try {
        const result = await next(...input);
        begun = true;
        if (reply) reply.progress.begun = true;
        return result;
      } catch (error) {
        const { eos, eot } = context.model.tokens;
        const token = eos ?? eot;
        if (!reply?.stopsOnAbort || error !== reply.signal?.reason || token === null) throw error;
        // The package looks at its signal only after a token. This one adds no text.
        reply.stopped = true;
        return { done: false, value: { token } };
      } finally {
        goesOn = false;
      }
    };
    return tokens;
  };
}
