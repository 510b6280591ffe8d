const example = require('../../build/fixtures/capi_example.node');
const { getApi } = require('../../dist/capi');

const KINDS = { cuda: 1, host: 2 };

/** The example addon, connected to the shared pool, which must have this kind of memory. */
module.exports = (kind) => {
  example.connect(getApi(), KINDS[kind]);
  return example;
};
