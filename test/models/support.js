const { defineModel } = require('../../dist/api/models');
const { MiB, holdsOnly } = require('../support/pools');

/** A model of one buffer of `mib`, filled with its name's first letter. */
function weights(pool, name, mib, options) {
  const load = () => {
    const buffer = pool.alloc(mib * MiB);
    if (pool.config.backend !== 'simulated') buffer.fill(name.charCodeAt(0));
    return buffer;
  };
  return defineModel(name, { pool, load, ...options });
}

/** First leases of unknown size start one at a time, and these together. */
const NO_BUDGET = { size: 0 };

const intact = (model) => model.use((buffer) => holdsOnly(buffer, model.name.charCodeAt(0)));
const states = (...models) => models.map(({ state }) => state);

/** The warnings that come while `fn` runs. */
async function warningsOf(fn) {
  const spy = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
  try {
    await fn();
    return spy.mock.calls.map(([text]) => text);
  } finally {
    spy.mockRestore();
  }
}

module.exports = { NO_BUDGET, defineModel, intact, states, warningsOf, weights };
