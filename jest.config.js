// ONNX Runtime otherwise sends usage data to its makers.
process.env.ORT_DISABLE_TELEMETRY = '1';

// The suites test the compiled package in dist/, as users get it.
module.exports = {
  testEnvironment: 'node',
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.js'],
  ...(process.env.LONG_SWEEPS !== '1' && { testNamePattern: '^(?!.*LongSweep)' }),
  transform: {},
  // One more than the cores, since many tests wait.
  maxWorkers: Math.min(4, require('node:os').availableParallelism() + 1),
  testTimeout: 120_000,
};
