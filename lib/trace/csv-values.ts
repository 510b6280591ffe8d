// Values as spreadsheets and people write them.

const SEMICOLON = 0x3b;

/**
 * Reads `1048576`, `0x100000`, `1048576.0` and `1,048,576`. Files separated by semicolons come
 * from locales that swap the point and the comma. Anything that could mean another number, such as
 * a rounded `1.05E+06`, gives undefined.
 */
export function parseWholeNumber(text: string, delimiter: number): number | undefined {
  const point = delimiter === SEMICOLON ? ',' : '.';
  const zeroFraction = /([.,])(0+)$/.exec(text);
  const isFraction = zeroFraction && zeroFraction[2]?.length !== 3;
  let digits = (isFraction ? text.slice(0, zeroFraction.index) : text).replace(/^\+/, '');
  const grouped = /^[1-9]\d{0,2}([.,'’_\s])\d{3}(\1\d{3})*$/.exec(digits);
  if (grouped && (grouped[1] !== point || grouped[2] || isFraction)) {
    digits = digits.replace(/\D/g, '');
  }
  if (!/^(\d+|0x[\da-f]+)$/i.test(digits)) return undefined;
  const value = Number(digits);
  return Number.isSafeInteger(value) ? value : undefined;
}

/** The recorder puts a single quote before a tag that a spreadsheet would run as a formula. */
export function unescapeTag(text: string): string {
  return text.startsWith("'") ? text.slice(1) : text;
}
