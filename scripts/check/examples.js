// Finds the runnable examples of a Markdown page.
const fs = require('node:fs');

/** Each ```js block, with the line on which it opens. */
function examplesOf(file) {
  const text = fs.readFileSync(file, 'utf8');
  return [...text.matchAll(/^ *```(?:js|javascript)\r?\n(.*?)^ *```/gms)].map((match) => ({
    line: text.slice(0, match.index).split('\n').length,
    code: match[1],
  }));
}

module.exports = { examplesOf };
