// A preload that records what the pool did to a program's models, without touching the program.
const { subscribe } = require('node:diagnostics_channel');
const { appendFileSync } = require('node:fs');

subscribe('vrampool:model', ({ event, model, pool }) => {
  const { peakReservedBytes } = pool.stats();
  appendFileSync(
    process.env.OBSERVER_LOG,
    `${JSON.stringify({ event, model, peakReservedBytes })}\n`,
  );
});
