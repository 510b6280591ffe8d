// Reads request logs: CSV with the columns arrival_ms, prompt_tokens and output_tokens.
const COLUMNS = ['arrival_ms', 'prompt_tokens', 'output_tokens'];
const LINES_BEFORE_HEADER = 10;

const splitLines = (text) => text.split(/\r\n|\r|\n/);

/** Separators between quotes are text. trim() also drops a byte order mark. */
function splitCells(line, separator) {
  const cells = [''];
  line.split('"').forEach((part, i) => {
    const [first, ...rest] = i % 2 === 0 ? part.split(separator) : [part];
    cells[cells.length - 1] += first;
    for (const cell of rest) cells.push(cell);
  });
  return cells.map((cell) => cell.trim());
}

function readNumber(cell, { whole }) {
  if (!/^\d{1,15}([.,]\d+)?(e[+-]?\d\d?)?$/i.test(cell)) return null;
  const value = Number(cell.replace(',', '.'));
  const mayBeThousands = /[.,]\d{3}$/.test(cell);
  return whole && (mayBeThousands || !Number.isSafeInteger(value)) ? null : value;
}

function findHeader(lines) {
  for (const [index, line] of lines.slice(0, LINES_BEFORE_HEADER).entries()) {
    for (const separator of [',', ';', '\t']) {
      const names = splitCells(line.toLowerCase(), separator);
      const columns = COLUMNS.map((name) => names.indexOf(name));
      if (!columns.includes(-1)) return { index, separator, columns };
    }
  }
  return null;
}

const isRequestLog = (text) => findHeader(splitLines(text)) !== null;

/** Gives `{ arrivalMs, promptTokens, outputTokens }` for each row, in order of arrival. */
function parseRequestLog(text, name) {
  const lines = splitLines(text);
  const header = findHeader(lines);
  if (!header) throw new Error(`${name}: no header ${COLUMNS.join(',')}`);
  const requests = [];
  for (let index = header.index + 1; index < lines.length; index++) {
    const cells = splitCells(lines[index], header.separator);
    if (cells.every((cell) => cell === '')) continue;
    const [arrivalMs, promptTokens, outputTokens] = header.columns.map((column, i) => {
      const cell = cells[column] ?? '';
      const value = readNumber(cell, { whole: i > 0 });
      if (value !== null) return value;
      const kind = i > 0 ? 'whole number' : 'number';
      throw new Error(`${name}:${index + 1}: ${COLUMNS[i]} is "${cell}", not a ${kind}`);
    });
    requests.push({ arrivalMs, promptTokens, outputTokens });
  }
  if (requests.length === 0) throw new Error(`${name}: no requests`);
  return requests.sort((a, b) => a.arrivalMs - b.arrivalMs);
}

module.exports = { isRequestLog, parseRequestLog };
