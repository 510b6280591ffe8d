const { ROOT, inChild } = require('../support/child');

/**
 * Gives a function that calls `fn` in a child, with an attached `llama`, a `stock` one, and what it
 * needs beside.
 */
function withLlama(files) {
  return (limit, fn, env) => {
    const program = `async (vrampool, files) =>
      (${fn})(await require('./test/runtimes/kit').llamaKit(vrampool, files))`;
    return inChild(program, {
      args: [files],
      cwd: ROOT,
      nodeFlags: ['--expose-gc'],
      env: {
        VRAMPOOL_BACKEND: 'host',
        VRAMPOOL_LIMIT: limit,
        VRAMPOOL_WAIT_TIMEOUT_MS: 'off',
        ...env,
      },
    });
  };
}

module.exports = { withLlama };
