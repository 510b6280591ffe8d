/** The code and message with which `fn` throws or rejects, or null if it succeeds. */
async function failure(fn) {
  try {
    await fn();
    return null;
  } catch ({ code, message }) {
    return { code, message };
  }
}

/** What `failure` gives for an error of ours. */
const coded = (kind, pattern) => ({
  code: `ERR_VRAMPOOL_${kind}`,
  message: expect.stringMatching(pattern),
});

module.exports = { coded, failure };
