const { inChild, standinEnv } = require('../support/child');
const { casesFor } = require('./contract-cases');

describe.each(['simulated', 'host', 'cuda'])('a %s pool', (backend) => {
  describe.each(['pages', 'segments'])('of %s', (layout) => {
    let results;
    beforeAll(async () => {
      results = await inChild(
        (_, ...args) => require('./test/api/contract-cases').runCases(...args),
        {
          args: [backend, layout],
          env: standinEnv(),
        },
      );
    });

    test.each(Object.keys(casesFor(backend)))('%s', (name) => {
      expect(results[name]).toBe('passed');
    });
  });
});
