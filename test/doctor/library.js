// Small shared libraries with GPU code in them.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');

/** Links `file` with the bytes `code` where nvcc puts its modules. `flags` go to the linker. */
function writeLibrary(file, code, flags = []) {
  fs.writeFileSync(`${file}.code`, code);
  const input = `.section .nv_fatbin,"a"\n.balign 8\n.incbin "${file}.code"\n`;
  const source = ['-xassembler', '-', '-xnone', '-Wl,-z,noexecstack,--no-as-needed'];
  execFileSync(process.env.CC ?? 'cc', ['-shared', '-o', file, ...source, ...flags], { input });
  return file;
}

module.exports = { writeLibrary };
