const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => Math.max(...values);
const geometricMean = (values) => Math.exp(sum(values.map(Math.log)) / values.length);

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

const percentile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];

module.exports = { geometricMean, largest, median, percentile, sum };
