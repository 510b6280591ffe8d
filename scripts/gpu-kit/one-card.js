// Rewrites a CUDA library so that it has machine code for one card, and no other GPU code. The
// driver then has no PTX to compile, which takes minutes, or to refuse as too new.
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { Failure, capture, jobs, root, run } = require('../build/tools');

const MODULE_HEADER = 16;

/** A module that holds only `image`. */
function moduleOf(bytes, module, image) {
  const part = (offset, size) => bytes.subarray(offset, offset + size);
  const one = Buffer.concat([part(module.offset, MODULE_HEADER), part(image.offset, image.size)]);
  one.writeBigUInt64LE(BigInt(image.size), 8);
  return one;
}

/** Gives a map from each module of PTX to one of machine code. The results are kept in .cache. */
function assemble(modules, capability) {
  const cache = path.join(root, `.cache/gpu-kit/sm_${capability}`);
  const fileOf = (bytes) => path.join(cache, createHash('sha256').update(bytes).digest('hex'));
  const missing = modules.filter((bytes) => !fs.existsSync(`${fileOf(bytes)}.done`));
  if (missing.length > 0) {
    console.error(`Assembling ${missing.length} modules for sm_${capability}, once.`);
    fs.mkdirSync(cache, { recursive: true });
    for (const bytes of missing) fs.writeFileSync(fileOf(bytes), bytes);
    const tools = capture('sh', [path.join(__dirname, 'cuda-tools.sh')]).trim();
    const command = ['sh', path.join(__dirname, 'assemble.sh'), String(capability)];
    run('xargs', ['-0', '-n1', `-P${jobs}`, ...command], {
      input: [...new Set(missing.map(fileOf))].join('\0'),
      stdio: ['pipe', 2, 2],
      env: { ...process.env, PATH: `${tools}:${process.env.PATH}` },
    });
  }
  return new Map(modules.map((bytes) => [bytes, fs.readFileSync(`${fileOf(bytes)}.done`)]));
}

/** `capability` is such as 90. Each module keeps its offset, since the host code points to it. */
function narrowToCard(library, capability) {
  const { imageFor, readModules } = require('../../dist/tools/doctor/kernels');
  const bytes = fs.readFileSync(library);
  const modules = readModules(library).map((module) => {
    const image = imageFor(module, capability);
    if (!image) throw new Failure(`${library} has no code that runs on sm_${capability}.`);
    return { ...module, isPtx: image.kind === 'ptx', kept: moduleOf(bytes, module, image) };
  });
  const ptx = modules.filter(({ isPtx }) => isPtx).map(({ kept }) => kept);
  const assembled = assemble(ptx, capability);
  for (const { offset, size, kept } of modules) {
    const code = assembled.get(kept) ?? kept;
    if (code.length > size) throw new Failure(`The code for sm_${capability} outgrew ${library}.`);
    code.copy(bytes.fill(0, offset, offset + size), offset);
  }
  fs.writeFileSync(library, bytes);
}

module.exports = { narrowToCard };
