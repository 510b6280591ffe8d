// Each option and variable takes effect under its name.
const { createPool } = require('vrampool');
const { pick, printShape, printValues } = require('../facts');

const SETTINGS = [
  ['backend', 'host', 'VRAMPOOL_BACKEND'],
  ['device', 1, 'VRAMPOOL_DEVICE'],
  ['reserve', '128MiB', 'VRAMPOOL_RESERVE'],
  ['limit', '10%', 'VRAMPOOL_LIMIT'],
  ['maxSplitSize', '1.5 gb', 'VRAMPOOL_MAX_SPLIT_SIZE'],
  ['bucketsPerAlloc', 64, 'VRAMPOOL_BUCKETS_PER_ALLOC'],
  ['layout', 'segments', 'VRAMPOOL_LAYOUT'],
  ['pageSize', '8M', 'VRAMPOOL_PAGE_SIZE'],
  ['idleReleaseMs', 30_000, 'VRAMPOOL_IDLE_RELEASE_MS'],
  ['trace', 'settings.csv', 'VRAMPOOL_TRACE'],
  ['debug', true, 'VRAMPOOL_DEBUG'],
  ['group', '/proc/self/cwd/settings', 'VRAMPOOL_GROUP'],
  ['tagLimits', 'chat=4GiB,batch=25%', 'VRAMPOOL_TAG_LIMITS'],
  ['modelLimits', 'chat=4GiB,ranker=25%', 'VRAMPOOL_MODEL_LIMITS'],
  ['queueLimit', 16, 'VRAMPOOL_QUEUE_LIMIT'],
  ['modelIdleMs', 60_000, 'VRAMPOOL_MODEL_IDLE_MS'],
  ['sleepLimit', '2GiB', 'VRAMPOOL_SLEEP_LIMIT'],
  ['sleepDir', '/tmp', 'VRAMPOOL_SLEEP_DIR'],
  ['deviceWaits', false, 'VRAMPOOL_DEVICE_WAITS'],
];
const ALLOC_CONF = {
  maxSplitSize: 'max_split_size_mb:256',
  layout: 'expandable_segments:False',
  limit: 'per_process_memory_fraction:0.5',
  bucketsPerAlloc: 'buckets_per_alloc=32;garbage_collection_threshold:0.6',
};

function configWith(options, variables = {}) {
  Object.assign(process.env, { VRAMPOOL_BACKEND: 'simulated' }, variables);
  const pool = createPool(options);
  pool.close();
  for (const name of Object.keys(variables)) delete process.env[name];
  // The trace's name depends on the folder, and on the files that are there.
  return { ...pool.config, trace: pool.config.trace && /settings.*\.csv$/.test(pool.config.trace) };
}

/** Limits by name are listed as pairs, since their names are ours and not the product's. */
const shown = (value) =>
  typeof value === 'object' && value ? Object.entries(value).sort() : value;

for (const [option, value, variable] of SETTINGS) {
  printValues(`option ${option} ${value}`, shown(configWith({ [option]: value })[option]));
  printValues(`${variable} ${value}`, shown(configWith({}, { [variable]: String(value) })[option]));
}
for (const [option, text] of Object.entries(ALLOC_CONF)) {
  printValues(`VRAMPOOL_ALLOC_CONF ${text}`, configWith({}, { VRAMPOOL_ALLOC_CONF: text })[option]);
}
printValues(
  'an option over its variable',
  configWith({ limit: '1G' }, { VRAMPOOL_LIMIT: '2G' }).limit,
);
printValues('limits as an object', shown(configWith({ modelLimits: { a: '1G' } }).modelLimits));
printValues(
  'a duration with a unit',
  configWith({}, { VRAMPOOL_MODEL_IDLE_MS: '5min' }).modelIdleMs,
);
const defaults = configWith();
printShape('default', pick(defaults, 'pageSize'));
delete defaults.pageSize;
printValues('default', defaults);
