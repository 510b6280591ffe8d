// Far more small models than fit, all asked for at once: to load, and then to wake.
const { nanosecondsOf } = require('./leases');
const { createPool } = require('./product');
const { MiB, defineWeights } = require('./weights');

const [BYTES, LIMIT] = [16 * MiB, 256 * MiB];
const TIMEOUT_MS = 60_000;

async function measure({ count = 1000 }) {
  const pool = createPool({ backend: 'cuda', limit: LIMIT, sleepLimit: 2 * count * BYTES });
  const models = Array.from({ length: count }, (_, i) => defineWeights(pool, `${i}`, [BYTES]));
  const failures = [];
  const use = (model) =>
    model.use(() => {}, { timeout: TIMEOUT_MS }).catch((error) => failures.push(error.message));
  const pass = async () => (await nanosecondsOf(() => Promise.all(models.map(use)), 1)) / count;
  const [loadNs, wakeNs] = [await pass(), await pass()];
  pool.close();
  return { count, loadNs, wakeNs, failures };
}

module.exports = { measure };
