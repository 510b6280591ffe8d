const fs = require('node:fs');
const { layerProblems } = require('../../scripts/check/layers');
const { writeTree } = require('./tree');

function problemsOf(files) {
  const root = writeTree({ 'lib/base/size.ts': '', 'native/base/error.h': '', ...files });
  try {
    return layerProblems(root);
  } finally {
    fs.rmSync(root, { recursive: true });
  }
}

test('a source may use its own folder, a peer, a lower layer and other packages', () => {
  const files = {
    'lib/pool/pool.ts': `import 'node:fs'; import './admission/queue'; // import '../tools/cli';`,
    'lib/pool/admission/queue.ts': `import '../../base/size';`,
    'lib/plan/index.ts': '',
    'lib/tiers/store.ts': `import '../plan';`,
    'lib/index.ts': `export * from './tiers/store';`,
    'lib/tools/cli.ts': `import '..';`,
    'native/alloc/heap/heap.h': '#include <vector>\n#include "base/error.h"\n',
    'native/pool/pool.cc': '#include "alloc/heap/heap.h"\n',
  };
  expect(problemsOf(files)).toEqual([]);
});

test.each([
  `import { Store } from '../tiers';`,
  `import type { Store } from '../tiers/index.js';`,
  `export * as tiers from '../tiers';`,
  `import tiers = require('../tiers');`,
  `type Store = import('../tiers').Store;`,
  `const load = () => import('../tiers');`,
  `function load() { return require('../tiers') as unknown; }`,
])('a higher layer is caught in: %s', (text) => {
  expect(problemsOf({ 'lib/pool/pool.ts': text, 'lib/tiers/index.ts': '' })).toEqual([
    'lib/pool/pool.ts uses lib/tiers/index.ts, which is in a higher layer.',
  ]);
});

test.each(['"pool/pool.h"', '<pool/pool.h>', '"../../pool/pool.h"'])(
  'a higher layer is caught in: #include %s',
  (name) => {
    const files = { 'native/alloc/heap/heap.cc': `#include ${name}`, 'native/pool/pool.h': '' };
    expect(problemsOf(files)).toEqual([
      'native/alloc/heap/heap.cc uses native/pool/pool.h, which is in a higher layer.',
    ]);
  },
);

test('a circle of files is caught', () => {
  const files = {
    'native/device/a.h': '#include "device/b.h"',
    'native/device/b.h': '#include "a.h"',
    'lib/pool/a.ts': `import './b';`,
    'lib/pool/b.ts': `import './c';`,
    'lib/pool/c.ts': `import type { A } from './a';`,
  };
  expect(problemsOf(files)).toEqual([
    'A circle of files: native/device/a.h > native/device/b.h > native/device/a.h',
    'A circle of files: lib/pool/a.ts > lib/pool/b.ts > lib/pool/c.ts > lib/pool/a.ts',
  ]);
});

test('a circle between peers is caught, though their files form none', () => {
  const files = {
    'native/config/a.h': '',
    'native/config/a.cc': '#include "trace/b.h"',
    'native/trace/b.h': '#include "config/a.h"',
  };
  expect(problemsOf(files)).toEqual([
    'A circle of folders: native/config/a.cc uses native/trace/b.h, ' +
      'and native/trace/b.h uses native/config/a.h',
  ]);
});

test.each(['lib/pools/a.ts', 'lib/a.ts', 'native/core/a.h', 'native/alloc/misc/a.cc'])(
  '%s is in no layer',
  (file) => {
    expect(problemsOf({ [file]: '' })).toEqual([expect.stringMatching(`^${file} is in no layer`)]);
  },
);
