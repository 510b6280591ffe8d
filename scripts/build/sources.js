// Prints the .cc files of one part of native/sources.json, for binding.gyp.
const fs = require('node:fs');
const path = require('node:path');
const parts = require('../../native/sources.json');

for (const folder of parts[process.argv[2]]) {
  const files = fs.readdirSync(path.join(__dirname, '../../native', folder), { recursive: true });
  for (const file of files.sort()) {
    if (file.endsWith('.cc')) console.log(`native/${folder}/${file}`);
  }
}
