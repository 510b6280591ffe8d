const fc = require('fast-check');
const { isRequestLog, parseRequestLog } = require('../../scripts/bench/request-log');
const { CACHE_LAYOUTS, CARDS, cardsFor, servingTrace } = require('../../scripts/bench/serving');

const GiB = 2 ** 30;
const LARGEST = CARDS.at(-1);
const TOKEN_BYTES = 128 * 1024;
/** By card: Llama 3.2 1B, Qwen2.5 1.5B and 14B without their biases, and Llama 3 8B. */
const PARAMETERS = {
  4: 1_235_814_400,
  8: 1_543_656_960,
  24: 8_030_261_248,
  48: 14_769_689_600,
  80: 8_030_261_248,
};
const HEADER = 'arrival_ms,prompt_tokens,output_tokens';

const request = (arrivalMs, promptTokens, outputTokens) => ({
  arrivalMs,
  promptTokens,
  outputTokens,
});

/** Throws unless every id is allocated once and freed at most once. */
function follow(csv) {
  const [header, ...rows] = csv.trimEnd().split('\n');
  expect(header).toBe('op,id,bytes,stream');
  const live = new Map();
  const trace = { sizes: [], peak: 0, left: 0 };
  for (const row of rows) {
    const [op, id, bytes] = row.split(',');
    if (op === 'alloc' && Number(id) === trace.sizes.length && Number(bytes) > 0) {
      live.set(id, Number(bytes));
      trace.sizes.push(Number(bytes));
      trace.left += Number(bytes);
      trace.peak = Math.max(trace.peak, trace.left);
    } else if (op === 'free' && live.has(id)) {
      trace.left -= live.get(id);
      live.delete(id);
    } else {
      throw new Error(`bad row ${row}`);
    }
  }
  return trace;
}

const logs = fc
  .array(fc.tuple(fc.nat(5000), fc.integer({ min: 1, max: 120_000 }), fc.nat(300)), {
    minLength: 1,
    maxLength: 12,
  })
  .map((rows) => rows.map((row) => request(...row)).sort((a, b) => a.arrivalMs - b.arrivalMs));

describe('request logs', () => {
  test.each([
    ['clean', `${HEADER}\n0,10,2\n7.5,20,3\n`],
    ['numbers from a spreadsheet', `${HEADER}\n0E+00,1E+01,2.0\n7.5,20.00,3\n`],
    ['CRLF and a byte order mark', `\ufeff${HEADER}\r\n0,10,2\r\n7.5,20,3`],
    ['semicolons and decimal commas', `${HEADER.replaceAll(',', ';')}\n0;10;2\n;;\n7,5;20;3\n`],
    ['a title, capitals and blank rows', `Monday\n\n${HEADER.toUpperCase()}\n0,10,2\n\n7.5,20,3\n`],
    [
      'quotes and other columns',
      'output_tokens,note,arrival_ms,prompt_tokens\n"3","a, b",7.5,20\n2,,0,10',
    ],
  ])('reads %s', (_, text) => {
    expect(isRequestLog(text)).toBe(true);
    expect(parseRequestLog(text, 'log.csv')).toEqual([request(0, 10, 2), request(7.5, 20, 3)]);
  });

  test('an allocation trace is not one', () => {
    expect(isRequestLog('op,id,bytes,stream\nalloc,0,1,0\n')).toBe(false);
  });

  test.each([
    ['0,ten,2', 'log.csv:2: prompt_tokens is "ten", not a whole number'],
    ['0,1.000,2', 'log.csv:2: prompt_tokens is "1.000", not a whole number'],
    ['0,10', 'log.csv:2: output_tokens is "", not a whole number'],
    ['-1,10,2', 'log.csv:2: arrival_ms is "-1", not a number'],
    ['', 'log.csv: no requests'],
  ])('refuses the row "%s"', (row, message) => {
    expect(() => parseRequestLog(`${HEADER}\n${row}\n`, 'log.csv')).toThrow(message);
  });

  test('reads back whatever log is written', () => {
    const property = fc.property(logs, fc.constantFrom(',', ';', '\t'), (log, separator) => {
      const rows = [HEADER.split(','), ...log.map(Object.values)];
      const text = rows.map((row) => row.join(separator)).join('\n');
      expect(parseRequestLog(text, 'log.csv')).toEqual(log);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('serving traces', () => {
  test('any log gives a valid trace that fits the card and leaves only the weights', () => {
    const property = fc.property(logs, fc.constantFrom(...CACHE_LAYOUTS), (log, layout) => {
      for (const card of cardsFor(log)) {
        const csv = servingTrace(log, card, layout);
        const { peak, left } = follow(csv);
        expect(left).toBe(2 * PARAMETERS[card.gibibytes]);
        expect(peak).toBeLessThan(card.gibibytes * GiB);
        expect(servingTrace(log, card, layout)).toBe(csv);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test.each([
    ['one-tensor', 1],
    ['per-layer', 32],
  ])('a %s cache grows by 128 tokens at a time', (layout, tensors) => {
    const { sizes } = follow(servingTrace([request(0, 1001, 300)], LARGEST, layout));
    const count = (tokens) =>
      sizes.filter((size) => size === (tokens * TOKEN_BYTES) / tensors).length;
    expect([1129, 1257, 1385, 1513].map(count)).toEqual([tensors, tensors, tensors, 0]);
  });

  test('requests overlap, as many as 40 GiB of cache allows', () => {
    const burst = (count) => Array.from({ length: count }, () => request(0, 100_000, 10));
    const peak = (count) => follow(servingTrace(burst(count), LARGEST, 'per-layer')).peak;
    expect(peak(3) - peak(1)).toBe(2 * 100_128 * TOKEN_BYTES);
    expect(peak(9)).toBe(peak(3));
  });

  test('a log goes to the cards that can serve it, and is refused if none can', () => {
    expect(cardsFor([request(0, 20_000, 1)]).map((card) => card.gibibytes)).toEqual([8, 48, 80]);
    expect(() => cardsFor([request(0, 200_000, 1)])).toThrow('131072 tokens');
  });
});
