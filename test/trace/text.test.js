const fc = require('fast-check');
const { decodeText, toUtf8 } = require('../../dist/base/text');
const { expectRefusal, read } = require('./support');

const HEADER = 'op,id,bytes,stream,tag\n';
const ENCODINGS = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a mark': (text) => Buffer.from(`\ufeff${text}`),
  'UTF-16LE with a mark': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  'UTF-16BE with a mark': (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
};
const NOT_TEXT = /is not UTF-8, or UTF-16 with a byte order mark\. Save it as UTF-8/;

test.each(Object.entries(ENCODINGS))('%s reads alike, whole or in chunks', async (_, encode) => {
  const texts = fc.string({ unit: fc.constantFrom(...'ab <\néß\u00a0ж模😀\ufffd') });
  const property = fc.asyncProperty(texts, fc.integer({ min: 1, max: 9 }), async (text, size) => {
    const bytes = encode(text);
    async function* chunks() {
      for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
    }
    let streamed = '';
    for await (const part of toUtf8('file', chunks())) streamed += part;
    expect([decodeText('file', bytes), streamed]).toEqual([text, text]);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test('another encoding is refused, however late it shows', async () => {
  const rows = 'alloc,1,8,0,weights\nfree,1,,,\n'.repeat(20_000);
  const latin1 = Buffer.from(`${HEADER}${rows}alloc,2,8,0,é\n`, 'latin1');
  await expectRefusal(latin1, NOT_TEXT);
  expect(() => decodeText('file', latin1)).toThrow(NOT_TEXT);
  await expectRefusal(Buffer.from(HEADER, 'utf16le'), /UTF-16 without a byte order mark/);
});

test('a trace that is cut inside a character gives its whole rows', async () => {
  const bytes = Buffer.from(`${HEADER}alloc,1,8,0,é\nalloc,2,8,0,é`).subarray(0, -1);
  const { rows, warnings } = await read(bytes);
  expect(rows).toEqual([['alloc', 8, 0, 'é']]);
  expect(warnings).toEqual([expect.stringMatching(/cut short at line 3/)]);
});
