// PyTorch's and RMM's allocators, installed on request into an ignored folder.
const { execFileSync } = require('node:child_process');
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');

const SOURCES = path.join(__dirname, 'peers');
const FOLDER = path.join(__dirname, '..', '..', '.cache', 'peers');
const STAMP = path.join(FOLDER, 'built-from');

const PEER_FOLDERS = {
  libraries: path.join(FOLDER, 'lib'),
  standInRuntime: path.join(FOLDER, 'standin'),
  genuineRuntime: path.join(FOLDER, 'cudart', 'targets', 'x86_64-linux', 'lib'),
};

function sourceHash() {
  const hash = createHash('sha256');
  for (const name of [...fs.readdirSync(SOURCES).sort(), '../native/allocator.h']) {
    hash.update(fs.readFileSync(path.join(SOURCES, name)));
  }
  return hash.digest('hex');
}

/** Whether the peers can run. Plug-ins that were installed earlier are rebuilt if out of date. */
function preparePeers({ install, standInDriver }) {
  const builtFrom = fs.existsSync(STAMP) ? fs.readFileSync(STAMP, 'utf8') : null;
  if (builtFrom === sourceHash()) return true;
  if (builtFrom === null && !install) return false;
  console.error(`Installing the peers into ${FOLDER}`);
  execFileSync('bash', [path.join(SOURCES, 'setup.sh'), FOLDER, standInDriver], {
    stdio: ['ignore', 2, 2],
  });
  fs.writeFileSync(STAMP, sourceHash());
  return true;
}

/** Such as "libtorch 2.10.0", from what is installed. */
function peerVersions() {
  return ['torch', 'rmm'].map((prefix) => {
    const records = fs.readdirSync(path.join(FOLDER, prefix, 'conda-meta'));
    const record = records.find((name) => name.startsWith(`lib${prefix}-`));
    return record.split('-').slice(0, 2).join(' ');
  });
}

module.exports = { PEER_FOLDERS, peerVersions, preparePeers };
