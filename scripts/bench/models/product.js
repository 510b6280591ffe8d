// The checkout that this process measures: this one, unless BENCH_CHECKOUT names another.
const path = require('node:path');

const root = process.env.BENCH_CHECKOUT ?? path.join(__dirname, '..', '..', '..');
const { createPool } = require(root);
const { defineModel } = require(path.join(root, 'dist', 'api', 'models'));

module.exports = { createPool, defineModel };
