// NVIDIA's tools judge how GPU code is read and rewritten. scripts/gpu-kit/check-ptx.sh installs
// them and runs this file.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { readModules } = require('../../dist/tools/doctor/kernels');
const { narrowToCard } = require('../../scripts/gpu-kit/one-card');
const { writeLibrary } = require('../doctor/library');
const { LLAMA_CUDA } = require('../runtimes/cuda-kit');
const { ROOT } = require('../support/child');

const { CUDA_TOOLS } = process.env;

(CUDA_TOOLS ? describe : describe.skip)('GPU code', () => {
  let cwd;
  beforeEach(() => (cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-kernels-'))));
  afterEach(() => fs.rmSync(cwd, { recursive: true }));

  const tool = (name, ...args) =>
    String(execFileSync(path.join(CUDA_TOOLS, name), args, { cwd, stdio: 'pipe' }));
  const listed = (library) =>
    tool('cuobjdump', '--list-elf', '--list-ptx', library).match(/sm_\w+\.(cubin|ptx)/g);
  const nameOf = ({ capability, exact, kind }) =>
    `sm_${capability}${exact ? 'a' : ''}.${kind === 'ptx' ? 'ptx' : 'cubin'}`;
  const imagesIn = (library) => readModules(library).flatMap(({ images }) => images);

  /** A library of llama.cpp's first three modules, which are small. */
  function partOfLlama() {
    const [first, , , fourth] = readModules(LLAMA_CUDA[13]);
    const code = fs.readFileSync(LLAMA_CUDA[13]).subarray(first.offset, fourth.offset);
    return writeLibrary(path.join(cwd, 'part.so'), code);
  }

  test.each([12, 13])('of llama.cpp for CUDA %i is read as cuobjdump lists it', (version) => {
    const library = LLAMA_CUDA[version];
    expect(imagesIn(library).map(nameOf).sort()).toEqual(listed(library).sort());
  });

  test('for one exact card is told from code for a family', () => {
    const images = ['90', '90a'].map((sm) => {
      tool('ptxas', `-arch=sm_${sm}`, '-o', sm, path.join(ROOT, 'examples/kernel/scale.ptx'));
      return `--image3=kind=elf,sm=${sm},file=${sm}`;
    });
    tool('fatbinary', '-64', '--create=both', ...images);
    const library = writeLibrary(path.join(cwd, 'both.so'), fs.readFileSync(`${cwd}/both`));
    expect(imagesIn(library).map(nameOf)).toEqual(['sm_90.cubin', 'sm_90a.cubin']);
  });

  test('that is read as too new for CUDA 13.0 is refused by its ptxas', () => {
    const library = partOfLlama();
    expect(imagesIn(library).find(({ kind }) => kind === 'ptx').cuda).toBe(131);
    const [file] = tool('cuobjdump', '--extract-ptx', 'sm_90', library).match(/\S+\.ptx/);
    expect(() => tool('ptxas', '-arch=sm_90', file)).toThrow(/Unsupported \.version 9\.1/);
  });

  test.each([
    [90, 'sm_90.cubin'],
    [87, 'sm_86.cubin'],
  ])('is narrowed to machine code for sm_%i, with every kernel in its place', (card, image) => {
    const library = partOfLlama();
    const kernels = (sm) =>
      tool('cuobjdump', '--dump-resource-usage', '-arch', sm, library).match(/Function \S+/g);
    const offsets = () => readModules(library).map(({ offset }) => offset);
    const before = { kernels: kernels('sm_86').sort(), offsets: offsets() };
    narrowToCard(library, card);
    expect(listed(library)).toEqual(Array(3).fill(image));
    expect({ kernels: kernels(image.split('.')[0]).sort(), offsets: offsets() }).toEqual(before);
  });

  test('is not narrowed to a card that it cannot run on', () => {
    expect(() => narrowToCard(partOfLlama(), 70)).toThrow(/no code that runs on sm_70/);
  });
});
