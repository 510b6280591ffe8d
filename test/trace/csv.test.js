const fs = require('node:fs');
const zlib = require('node:zlib');
const fc = require('fast-check');
const { Batch } = require('../../dist/tools/trace/batch');
const { BatchStore } = require('../../dist/tools/trace/batch-store');
const { TraceBuilder } = require('../../dist/tools/trace/builder');
const { CsvReader } = require('../../dist/tools/trace/csv');
const { IdTable } = require('../../dist/tools/trace/id-table');
const { limits } = require('../../dist/tools/trace/limits');
const { readTrace } = require('../../dist/tools/trace/read');
const { AWKWARD_TAG, HEADER, expectRefusal, read, scratchFile } = require('./support');

const CLEAN = `${HEADER}alloc,7,1048576,0\nalloc,8,512,3\nfree,7,,\n`;
const CLEAN_ROWS = [
  ['alloc', 1048576, 0, ''],
  ['alloc', 512, 1, ''],
  ['free', 1048576, 0, ''],
];
const TAGGED = 'op,id,bytes,stream,tag\n';
const SEEDED = { seed: 1, numRuns: 200 };

const quoted = (tag) => `"${tag.replace(/^[=+\-@']/, "'$&").replaceAll('"', '""')}"`;

test('gives the rows, their lines and the peak', async () => {
  const { trace, rows, lines, warnings } = await read(`${CLEAN}refused,,2000000,0\n`);
  expect(rows).toEqual([...CLEAN_ROWS, ['refused', 2000000, 0, '']]);
  expect(lines).toEqual([2, 3, 4, 5]);
  expect(warnings).toEqual([]);
  expect(trace).toMatchObject({ refusals: 1, slots: 2, streams: 2, peakRow: 1 });
  expect(trace).toMatchObject({ peakLiveBytes: 1049088, peakDemandBytes: 2000512 });
});

test.each([
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['a byte-order mark', `\ufeff${CLEAN}`],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
  ['semicolons', `sep=;\n${CLEAN.replaceAll(',', ';').replace('1048576', '1.048.576')}`],
  ['tabs', CLEAN.replaceAll(',', '\t')],
  ['capitals', CLEAN.toUpperCase()],
  ['spaces', CLEAN.replaceAll(',', ' , ')],
  ['quotes', CLEAN.replace(/\w+/g, '"$&"')],
  ['a title, blank rows and comments', `My run\n\n${CLEAN.replaceAll('\n', '\n,,,\n# "x\n\n')}`],
  ['grouped digits', CLEAN.replace('1048576', '"1,048,576"')],
  ['exponents', CLEAN.replace('1048576', '1.048576E+06')],
  ['a zero fraction', CLEAN.replace('512', '512.0')],
  ['addresses as ids', CLEAN.replaceAll(',7,', ',0x7f0000000200,')],
  ['other columns', 'at,bytes,stream,id,op\n1,1048576,,7,alloc\n2,512,3,8,alloc\n3,,,7,free\n'],
  ['short frees', CLEAN.replace('7,,', '7')],
  ['a repeated header', CLEAN.replace('free', `${HEADER}free`)],
  ['no final newline', CLEAN.trimEnd()],
  ['gzip', zlib.gzipSync(CLEAN)],
  [
    'two gzip members',
    Buffer.concat([CLEAN.slice(0, 30), CLEAN.slice(30)].map((part) => zlib.gzipSync(part))),
  ],
  ['gzip with padding', Buffer.concat([zlib.gzipSync(CLEAN), Buffer.alloc(20_000)])],
])('reads a file with %s like a clean one', async (_, content) => {
  expect(await read(content)).toMatchObject({ rows: CLEAN_ROWS, warnings: [] });
});

test.each([
  ['alloc,1,abc,0', /line 3: bytes must be a whole number.*'abc'/],
  ['alloc,1,-5,0', /line 3: bytes .*'-5'/],
  ['alloc,1,1.5,0', /line 3: bytes .*'1\.5'/],
  ['alloc,1,1.024,0', /line 3: bytes .*'1\.024'/],
  ['alloc,1,1.05E+01,0', /line 3: bytes .*'1\.05E\+01'/],
  ['alloc,1,9007199254740993,0', /line 3: bytes .*'9007199254740993'/],
  ['alloc,1,1,048,576,0', /line 3: the header has no column for '576'/],
  ['#REF!,1,8,0', /line 3: the row starts with the spreadsheet error #REF!/],
  ['alloc,1,,0', /line 3: bytes is missing/],
  ['alloc,x,1,0', /line 3: id .*'x'/],
  ['alloc,1,1,main', /line 3: stream .*'main'/],
  ['malloc,1,1,0', /line 3: op must be one of alloc, free, refused, .*, not 'malloc'/],
  ['alloc,0,1,0', /line 3: id 0 is allocated again/],
  ['free,9,,', /line 3: id 9 is freed, but it is not allocated/],
])('refuses the row %s, last or not', async (row, pattern) => {
  await expectRefusal(`${HEADER}alloc,0,8,0\n${row}\nfree,0,,\n`, pattern);
  await expectRefusal(`${HEADER}alloc,0,8,0\n${row}`, pattern);
});

test('says what a file is when it is not a trace', async () => {
  await expectRefusal('', /expected the header op,id,bytes,stream, but found nothing/);
  await expectRefusal('alloc,1,8,0\n', /line 1: expected the header.*'alloc,1,8,0'/);
  await expectRefusal('PK\x03\x04', /zip archive/);
  const damaged = zlib.gzipSync(CLEAN);
  damaged[damaged.length - 6] ^= 1;
  await expectRefusal(damaged, /damaged gzip/);
});

test('keeps tags as text, and counts the lines inside them', async () => {
  const tags = [AWKWARD_TAG, '=SUM(A1)', "'quoted", ' é, '];
  const text = tags.map((tag, id) => `alloc,${id},8,0,${quoted(tag)}\n`).join('');
  const { rows, lines } = await read(TAGGED + text);
  expect(rows.map((row) => row[3])).toEqual(tags);
  expect(lines).toEqual([2, 4, 5, 6]);
});

test('warns once of numbers that a spreadsheet has rounded', async () => {
  const { rows, warnings } = await read(`${HEADER}alloc,1,1.05E+06,0\nalloc,2,2E+06,0\n`);
  expect(rows.map(([, bytes]) => bytes)).toEqual([1_050_000, 2_000_000]);
  expect(warnings).toEqual([expect.stringMatching(/1\.05E\+06 on line 2 may have been rounded/)]);
});

test("passes on the recorder's warning", async () => {
  const { warnings } = await read(`${CLEAN}# warning: recording stopped here, at the limit.\n`);
  expect(warnings).toEqual([expect.stringMatching(/: recording stopped here, at the limit\.$/)]);
});

describe('a file cut short', () => {
  test.each([
    [HEADER, ['alloc,1,4096,0', 'alloc,12,1048576,1', 'free,12,,', 'refused,,99,0', 'free,1,,']],
    [TAGGED, ['alloc,1,4096,0,', 'alloc,12,1048576,12,"k,\nv"', 'free,1,,,', 'free,12,,,']],
  ])('at any byte gives its whole rows: %s', async (header, lines) => {
    const text = `${header}${lines.join('\n')}\n`;
    const { rows: all } = await read(text);
    const ends = lines.map((_, row) => header.length + lines.slice(0, row + 1).join('\n').length);
    for (let cut = ends[0]; cut <= text.length; cut++) {
      // A row that stops where its tag would begin cannot be told from an untagged one.
      if (/1048576,12,$|free,1,,$/.test(text.slice(0, cut)) && header === TAGGED) continue;
      const { rows, warnings } = await read(text.slice(0, cut));
      const whole = ends.filter((end) => end <= cut).length;
      expect(rows).toEqual(all.slice(0, whole));
      const clean = ends.includes(cut) || ends.includes(cut - 1);
      expect(warnings).toEqual(clean ? [] : [expect.stringMatching(/cut short at line \d/)]);
    }
  });

  test('while gzipped gives every whole row that can be unpacked', async () => {
    const lines = Array.from({ length: 30_000 }, (_, id) => `alloc,${id},${id * 7919},0\n`);
    const packed = zlib.gzipSync(HEADER + lines.join(''));
    for (const cut of [300, 8192, 70_001, packed.length - 9, packed.length - 1]) {
      const part = packed.subarray(0, cut);
      const text = zlib.gunzipSync(part, { finishFlush: zlib.constants.Z_SYNC_FLUSH }).toString();
      const { rows, warnings } = await read(part);
      expect(rows.length).toBe(text.split('\n').length - 2);
      expect(rows.at(-1)[1]).toBe((rows.length - 1) * 7919);
      expect(warnings).toEqual([expect.stringMatching(/cut short/)]);
    }
  });

  test('is not what a stray quote early in a file is taken for', async () => {
    await expectRefusal(
      `${TAGGED}alloc,1,8,0,"kv\n${'free,1,,,\n'.repeat(200)}`,
      /line 2: a quote/,
    );
  });
});

describe('limits', () => {
  const many = (count, row) => Array.from({ length: count }, (_, at) => row(at)).join('');

  test('on rows, empty lines, streams and tags', async () => {
    await expectRefusal(zlib.gzipSync(Buffer.alloc(2 ** 24)), /line 1: .*limit of 16384 bytes/);
    await expectRefusal(zlib.gzipSync(HEADER + '\n'.repeat(2 ** 24)), /more than 10000 lines/);
    await expectRefusal(HEADER + many(4097, (at) => `alloc,${at},8,${at}\n`), /4096 streams/);
    await expectRefusal(`${TAGGED}alloc,1,8,0,${'é'.repeat(129)}\n`, /258 bytes.*limit is 256/);
  });

  test('on the size, before the file is read', async () => {
    const file = scratchFile(CLEAN);
    fs.truncateSync(file, limits.csvBytes + 1);
    await expect(readTrace(file)).rejects.toThrow(/more than the limit of 4 GiB/);
  });

  test('on live buffers', async () => {
    const replaced = jest.replaceProperty(limits, 'liveBuffers', 100);
    await expectRefusal(
      HEADER + many(101, (at) => `alloc,${at},8,0\n`),
      /line 102: .* 100 buffers/,
    );
    replaced.restore();
  });

  test('count further tags together', async () => {
    const { rows } = await read(TAGGED + many(5000, (at) => `alloc,${at},8,0,t${at}\n`));
    expect([rows[4000][3], rows[4999][3]]).toEqual(['t4000', '(other)']);
  });
});

test('rows past the memory budget come back from disk, pass after pass', () => {
  const builder = new TraceBuilder('test', 'csv', new BatchStore(1));
  const count = 3 * Batch.capacity + 5;
  for (let id = 0; id < count; id++) builder.alloc(id, id, 0, '');
  const trace = builder.finish();
  for (let pass = 0; pass < 2; pass++) {
    const sizes = [];
    for (const batch of trace.batches) sizes.push(...batch.bytes.subarray(0, batch.length));
    expect(sizes.length).toBe(count);
    expect(sizes.every((bytes, row) => bytes === row)).toBe(true);
  }
  trace.close();
});

describe('properties', () => {
  function parse(bytes, chunkLength) {
    const builder = new TraceBuilder('test', 'csv');
    const reader = new CsvReader(builder, () => {});
    for (let at = 0; at < bytes.length; at += chunkLength) {
      reader.write(bytes.subarray(at, at + chunkLength));
    }
    reader.end(false);
    return builder.finish();
  }

  test('any rows read back the same, however they are chunked', () => {
    const tag = fc.string({ unit: fc.constantFrom(...'a"\',;\n\r =#é😀'), maxLength: 12 });
    const rows = fc.array(fc.tuple(fc.maxSafeNat(), tag), { minLength: 1 });
    const ending = fc.constantFrom('\n', '\r\n');
    const property = fc.property(
      rows,
      ending,
      fc.integer({ min: 1, max: 64 }),
      (all, end, size) => {
        const lines = all.map(([bytes, name], id) => `alloc,${id},${bytes},0,${quoted(name)}`);
        const trace = parse(Buffer.from([TAGGED.trim(), ...lines].join(end)), size);
        const [batch] = trace.batches;
        expect(all.map((_, row) => [batch.bytes[row], trace.tags[batch.tag[row]]])).toEqual(all);
        expect(batch.line[all.length - 1]).toBe(
          2 +
            lines
              .slice(0, -1)
              .map((line) => `${line}\n`)
              .join('')
              .split('\n').length -
            1,
        );
      },
    );
    fc.assert(property, SEEDED);
  });

  test('any text gives a trace or a coded error', () => {
    const unit = fc.constantFrom('alloc', 'free', 'refused', ...',,,\n\n"1 0.#x\r');
    const property = fc.property(fc.string({ unit, maxLength: 40 }), (text) => {
      try {
        return parse(Buffer.from(TAGGED + text), 7).rows >= 0;
      } catch (error) {
        return error.code === 'ERR_VRAMPOOL_INVALID_ARGUMENT' && /line \d/.test(error.message);
      }
    });
    fc.assert(property, SEEDED);
  });

  test('the id table agrees with a Map', () => {
    const [table, model] = [new IdTable(), new Map()];
    const ids = fc.sample(
      fc.oneof(
        fc.nat(3000),
        fc.nat(3000).map((n) => n * 2 ** 33),
      ),
      { seed: 1, numRuns: 40_000 },
    );
    const wrong = ids.filter((id, slot) => {
      const known = model.get(id);
      if (known === undefined)
        return !(model.set(id, slot) && table.take(id) === undefined && table.add(id, slot));
      return table.add(id, 0) || table.take(id) !== known || !model.delete(id);
    });
    expect(wrong).toEqual([]);
    expect(table.size).toBe(model.size);
  });
});
