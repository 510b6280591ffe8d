// Reads NAME.csv (arrival_ms,model,run_ms) and the NAME.models.csv (model,bytes) beside it.
const fs = require('node:fs');

/** Every column but `model` is a number. */
function rowsOf(file, columns) {
  const [header, ...lines] = fs.readFileSync(file, 'utf8').trim().split(/\r?\n/);
  if (header !== columns.join() || lines.length === 0) {
    throw new Error(`${file}: expected rows under the header ${columns.join()}`);
  }
  return lines.map((line, at) => {
    const cells = line.split(',');
    return columns.map((column, i) => {
      if (column === 'model') return cells[i];
      if (/^\d+(\.\d+)?$/.test(cells[i])) return Number(cells[i]);
      throw new Error(`${file}:${at + 2}: ${column} is "${cells[i] ?? ''}", not a number`);
    });
  });
}

/** A request's `model` is an index into `sizes`. */
function readModelLog(file) {
  const rows = rowsOf(file, ['arrival_ms', 'model', 'run_ms']);
  const models = rowsOf(file.replace(/(\.csv)?$/, '.models.csv'), ['model', 'bytes']);
  const requests = rows.map(([arrivalMs, name, runMs], at) => {
    const model = models.findIndex(([each]) => each === name);
    if (model < 0) throw new Error(`${file}:${at + 2}: the model "${name}" has no size`);
    return { arrivalMs, model, runMs };
  });
  requests.sort((a, b) => a.arrivalMs - b.arrivalMs);
  return { sizes: models.map(([, bytes]) => bytes), requests };
}

module.exports = { readModelLog };
