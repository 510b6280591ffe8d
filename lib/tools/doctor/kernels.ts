// The GPU code in a shared library, and which of it a card can run. NVIDIA does not document the
// format, so scripts/gpu-kit/check-ptx.sh compares this reader with cuobjdump.
import { closeSync, openSync, readSync } from 'node:fs';

/** A compute capability or a version is `10 * major + minor` here. */
export interface Image extends Extent {
  kind: 'ptx' | 'machine code';
  capability: number;
  /** Built for a target such as sm_90a, which no other capability runs. */
  exact: boolean;
  /** For PTX, the version of CUDA whose driver is the first to compile it. */
  cuda: number;
}

/** The kernels of one source file, in one image for each target. */
export interface Module extends Extent {
  images: Image[];
}

interface Extent {
  offset: number;
  size: number;
}

type Read = (offset: number, size: number) => Buffer;

const ELF_64_LITTLE = Buffer.from('\x7fELF\x02\x01', 'latin1');
const MODULE_MAGIC = 0xba55ed50;
const MODULE_HEADER = 16;
const IMAGE_HEADER = 48;
const IMAGE_KINDS: Partial<Record<number, Image['kind']>> = { 1: 'ptx', 2: 'machine code' };
const EXACT_FLAG = 0x100000;
const MAX_READ = 2 ** 24;

const long = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));

function findSection(read: Read, name: string): Extent | undefined {
  const header = read(0, 64);
  if (!header.subarray(0, 6).equals(ELF_64_LITTLE)) throw new Error('it is no 64-bit ELF file');
  const sections = Array.from({ length: header.readUInt16LE(60) }, (_, index) => {
    const entry = read(long(header, 40) + index * header.readUInt16LE(58), 40);
    return { name: entry.readUInt32LE(0), offset: long(entry, 24), size: long(entry, 32) };
  });
  const table = sections[header.readUInt16LE(62)];
  const names = table ? read(table.offset, table.size).toString('latin1') : '';
  return sections.find((section) => names.startsWith(`${name}\0`, section.name));
}

/** PTX n.m came with CUDA (n + 4).m, but CUDA 12.6 brought no new one. */
function cudaForPtx(major: number, minor: number): number {
  return 10 * (major + 4) + minor + Number(major === 8 && minor >= 6);
}

function readImages(read: Read, module: Extent): Image[] {
  const images: Image[] = [];
  for (let offset = module.offset + MODULE_HEADER; offset < module.offset + module.size;) {
    const header = read(offset, IMAGE_HEADER);
    const size = header.readUInt32LE(4) + long(header, 8);
    if (size < IMAGE_HEADER) throw new Error('its GPU code is damaged');
    const kind = IMAGE_KINDS[header.readUInt16LE(0)];
    const capability = header.readUInt32LE(28);
    const exact = (header.readUInt32LE(40) & EXACT_FLAG) !== 0;
    const cuda = kind === 'ptx' ? cudaForPtx(header.readUInt16LE(26), header.readUInt16LE(24)) : 0;
    if (kind) images.push({ offset, size, kind, capability, exact, cuda });
    offset += size;
  }
  return images;
}

/** Reads only the headers, since a library can have hundreds of megabytes. */
export function readModules(library: string): Module[] {
  const file = openSync(library, 'r');
  const read: Read = (offset, size) => {
    const bytes = Buffer.alloc(Math.min(size, MAX_READ));
    if (readSync(file, bytes, 0, bytes.length, offset) < size) throw new Error('it is cut short');
    return bytes;
  };
  try {
    const section = findSection(read, '.nv_fatbin') ?? { offset: 0, size: 0 };
    const modules: Module[] = [];
    const end = section.offset + section.size;
    for (let offset = section.offset; offset + MODULE_HEADER <= end;) {
      const block = read(offset, Math.min(4096, end - offset));
      // Zeros may pad the modules apart.
      const start = block.findIndex((byte) => byte !== 0);
      if (start !== 0) {
        offset += start < 0 ? block.length : start;
        continue;
      }
      if (block.readUInt32LE(0) !== MODULE_MAGIC) throw new Error('its GPU code is damaged');
      const module = { offset, size: MODULE_HEADER + long(block, 8) };
      modules.push({ ...module, images: readImages(read, module) });
      offset += module.size;
    }
    return modules;
  } finally {
    closeSync(file);
  }
}

/** The image that a driver takes for this card: machine code before PTX, and then the newest. */
export function imageFor({ images }: Module, capability: number): Image | undefined {
  const family = (one: number): number => Math.floor(one / 10);
  const fitting = images
    .filter((image) =>
      image.exact ? image.capability === capability : image.capability <= capability,
    )
    .sort((a, b) => b.capability - a.capability);
  return (
    fitting.find(
      (image) => image.kind !== 'ptx' && family(image.capability) === family(capability),
    ) ?? fitting.find((image) => image.kind === 'ptx')
  );
}
