// The checks of the runtimes that are installed around the working folder.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { whyOtherBuild } from '../../adapters/llama/attach';
import type { Backend } from '../../native/options';
import type { DeviceInfo } from '../../native/pools';
import { NO_CUDA_PROVIDER } from '../../adapters/onnx/package';
import { versionAround } from '../../adapters/hosting/bypass';
import { judge, membersOf, type Runtime } from '../../adapters/hosting/shape';
import type { Checks } from './check';
import { lacksLibrary, LIBRARY_ADVICE, whyCannotRun } from './cuda-builds';

interface Copy<Name = Runtime> {
  runtime: Name;
  folder: string;
  version: string;
}

interface Finding {
  /** The CUDA libraries of which it would use the first that works. */
  libraries: string[];
  whyNotServed?: string;
  /** Those of its addon, if that loads. */
  members?: string[];
}

const GGML_CUDA = 'libggml-cuda.so';
/** Recent CUDA providers do not link it, but open it for the first operator that needs it. */
const CUDNN = 'libcudnn.so.9';
const RUNTIMES: Runtime[] = ['onnxruntime-node', 'node-llama-cpp'];
/** Addons with a GPU runtime of their own, which no adapter reaches. */
const OTHER_ADDONS = [
  'sherpa-onnx-node',
  '@tensorflow/tfjs-node-gpu',
  '@fugood/llama.node',
  '@fugood/whisper.node',
  'gpt4all',
  'webgpu',
];
const PROBE_TIMEOUT_MS = 60_000;

function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/** Those that a program in `start` could load, itself or through another package. */
function findCopies<Name extends string>(start: string, names: Name[]): Copy<Name>[] {
  const seen = new Set<string>();
  const copies = new Map<string, Copy<Name>>();
  const search = (modules: string): void => {
    if (!existsSync(modules) || seen.has(realpathSync(modules))) return;
    seen.add(realpathSync(modules));
    for (const runtime of names) {
      const manifest = join(modules, runtime, 'package.json');
      if (!existsSync(manifest)) continue;
      const folder = dirname(realpathSync(manifest));
      copies.set(folder, { runtime, folder, version: versionAround(manifest) });
    }
    for (const entry of entriesOf(modules)) {
      const packages = /\/(@[^/]+|\.pnpm)$/.test(entry) ? entriesOf(entry) : [entry];
      // A clone that is linked in has its own tests' packages.
      for (const one of packages) if (!one.endsWith('/vrampool')) search(join(one, 'node_modules'));
    }
  };
  for (let folder = start, last = ''; folder !== last; [last, folder] = [folder, dirname(folder)]) {
    search(join(folder, 'node_modules'));
  }
  return [...copies.values()];
}

/** What `script` resolves to for a file, in a process of its own, since an addon may crash it. */
function probe(script: string, file: string): unknown {
  const program = `const membersOf = ${membersOf.toString()};
    (${script})(process.argv[1]).then((found) => console.log('\\n' + JSON.stringify(found)))`;
  const { status, stdout } = spawnSync(process.execPath, ['-e', program, file], {
    encoding: 'utf8',
    timeout: PROBE_TIMEOUT_MS,
    // Under vrampool/register, the addon's classes would be ours.
    env: { ...process.env, NODE_OPTIONS: undefined },
  });
  return status === 0 ? JSON.parse(stdout.trim().split('\n').at(-1) ?? '') : undefined;
}

function examineOnnx({ folder }: Copy, backend: Backend): Finding {
  const script = 'async (file) => membersOf(require(file).binding)';
  const members = probe(script, join(folder, 'dist', 'binding.js')) as string[] | undefined;
  if (backend !== 'cuda') return { libraries: [], members };
  const provider = join(process.platform, process.arch, 'libonnxruntime_providers_cuda.so');
  const libraries = entriesOf(join(folder, 'bin'))
    .map((api) => join(api, provider))
    .filter(existsSync);
  return { libraries, members, whyNotServed: libraries.length > 0 ? undefined : NO_CUDA_PROVIDER };
}

/** The published CUDA builds, in the order in which the package tries them. */
function publishedLlamaBuilds(folder: string): string[] {
  const name = `linux-${process.arch}-cuda`;
  const places = createRequire(join(folder, 'package.json')).resolve.paths(name) ?? [];
  return [`${name}/bins/${name}`, `${name}-ext/bins/${name}/fallback`].flatMap(
    (build) =>
      places.map((place) => join(place, '@node-llama-cpp', build, GGML_CUDA)).find(existsSync) ??
      [],
  );
}

// Only the package knows which build it would choose, and trying one may crash.
function examineLlama({ folder, version }: Copy, backend: Backend): Finding {
  const entry = pathToFileURL(join(folder, 'dist', 'index.js')).href;
  const script = `async (entry) => {
    const { gpu, _bindings } = await (await import(entry)).getLlama({ build: 'never', dryRun: true });
    const { sharedObjects } = process.report.getReport();
    const loaded = sharedObjects.findLast((file) => file.endsWith('/${GGML_CUDA}'));
    return { gpu, loaded, members: membersOf(_bindings ?? {}) };
  }`;
  const found = probe(script, entry) as
    { gpu: string | false; loaded?: string; members: string[] } | undefined;
  const published = publishedLlamaBuilds(folder);
  if (!found) return { libraries: published, whyNotServed: 'none of its builds loads' };
  const { gpu, loaded = '', members } = found;
  const libraries = gpu === 'cuda' ? [loaded].filter(existsSync) : published;
  if (gpu === false) {
    return {
      libraries,
      members,
      whyNotServed: backend === 'cuda' ? whyOtherBuild('CPU', version) : undefined,
    };
  }
  const otherBackend = backend === 'cuda' ? undefined : `the pool's backend is ${backend}`;
  return { libraries, members, whyNotServed: whyOtherBuild(gpu, version) ?? otherBackend };
}

/** Adds a warning and gives false if none of the libraries can run on the GPU. */
function checkBuilds(checks: Checks, name: string, libraries: string[], gpu: DeviceInfo): boolean {
  const obstacles = libraries.flatMap((library) => whyCannotRun(library, gpu) ?? []);
  if (!obstacles[0] || obstacles.length < libraries.length) return true;
  const reasons = obstacles.map(({ reason }) => reason).join('. Its other CUDA build ');
  const detail = `${name} cannot run on GPU ${gpu.ordinal}: its CUDA build ${reasons}.`;
  checks.add('Runtime', 'warning', detail, obstacles[0].advice);
  return false;
}

function nameOf({ runtime, version, folder }: Copy<string>): string {
  return `${runtime} ${version} (${relative(process.cwd(), folder)})`;
}

function checkCopy(checks: Checks, copy: Copy, backend: Backend, gpu?: DeviceInfo): void {
  const { runtime, version } = copy;
  const name = nameOf(copy);
  const notServed = (reason: string, advice = 'Mend that, or no limit holds for it.'): void => {
    checks.add('Runtime', 'warning', `${name} cannot be served: ${reason}.`, advice);
  };
  const tooOld = judge(runtime, version).whyNotServed;
  if (tooOld) {
    notServed(tooOld, 'Install a later version.');
    return;
  }
  if (backend === 'simulated') {
    notServed('a simulated pool has no memory');
    return;
  }

  const isOnnx = runtime === 'onnxruntime-node';
  const found = (isOnnx ? examineOnnx : examineLlama)(copy, backend);
  const { libraries } = found;
  const { whyNotServed = found.whyNotServed, whyPinned } = judge(runtime, version, found.members);
  const runs = !gpu || checkBuilds(checks, name, libraries, gpu);
  if (whyNotServed) notServed(whyNotServed);
  if (whyNotServed || !runs) return;
  if (whyPinned) {
    const detail = `The limit holds for ${name}, but its models will not sleep: ${whyPinned}.`;
    checks.add('Runtime', 'warning', detail, 'Update vrampool, or install an earlier version.');
  } else checks.add('Runtime', 'ok', `${name} can be served on the ${gpu ? 'GPU' : 'CPU'}`);
  if (isOnnx && libraries.some((library) => lacksLibrary(library, CUDNN))) {
    const detail = `${name} lacks ${CUDNN}, so operators such as Conv will fail on the GPU.`;
    checks.add('Runtime', 'warning', detail, LIBRARY_ADVICE);
  }
}

/** `gpu` is the one that a cuda pool would open. */
export function checkRuntimes(checks: Checks, backend: Backend, gpu?: DeviceInfo): void {
  const copies = findCopies(process.cwd(), RUNTIMES);
  for (const copy of copies) checkCopy(checks, copy, backend, gpu);
  for (const addon of findCopies(process.cwd(), OTHER_ADDONS)) {
    const detail = `${nameOf(addon)} cannot be served: vrampool has no adapter for it.`;
    checks.add('Runtime', 'warning', detail, 'Leave room beside the limit for what it takes.');
  }
  const onnx = copies.filter(({ runtime }) => runtime === 'onnxruntime-node');
  const versions = [...new Set(onnx.map(({ version }) => version))].sort();
  if (versions.length < 2) return;
  checks.add(
    'Runtime',
    'warning',
    `onnxruntime-node ${versions.join(' and ')} clash: whichever a process loads second fails.`,
    'Depend on the version that your libraries pin, or set one in "overrides" in package.json.',
  );
}
