// Builds vrampool and installs this example's packages, unless that is done already.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

function npm(folder, args) {
  const { status } = spawnSync('npm', args, { cwd: pathOf(folder), stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}

const hasAddon = ['build/Release/vrampool.node', 'prebuilds'].some((path) =>
  existsSync(pathOf(`../../${path}`)),
);
if (!hasAddon || !existsSync(pathOf('../../dist/adapters/onnx/index.js')))
  npm('../..', ['run', 'build']);

if (!existsSync(pathOf('node_modules/.package-lock.json'))) {
  // The one install script that matters is onnxruntime-node's, which downloads its CUDA provider.
  npm('.', ['install', '--ignore-scripts', '--no-audit', '--no-fund']);
}

const hasGpu = spawnSync('nvidia-smi', ['-L']).status === 0;
if (hasGpu) npm('.', ['rebuild', 'onnxruntime-node']);
