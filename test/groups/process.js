// The child of support.js's processMember.
const vrampool = require('../..');

const state = { warnings: [], ...require('../../dist/api/models') };
process.on('warning', ({ message }) => state.warnings.push(message));
process.on('message', async ({ source, args }) => {
  try {
    process.send({ value: await eval(`(${source})`)(vrampool, state, ...args) });
  } catch (error) {
    process.send({ error: { code: error.code, message: error.message } });
  }
});
