// The form in which a checked trace reaches the measuring processes: records of native/workload.h.
const RECORD_BYTES = 16;

function encodeOps(ops) {
  const file = Buffer.alloc(ops.length * RECORD_BYTES);
  ops.forEach(({ bytes, slot, stream, isAlloc }, i) => {
    const at = i * RECORD_BYTES;
    file.writeBigUInt64LE(BigInt(bytes), at);
    file.writeUInt32LE(slot, at + 8);
    file.writeUInt16LE(stream, at + 12);
    file.writeUInt16LE(isAlloc ? 1 : 0, at + 14);
  });
  return file;
}

/** Gives a typed array for each field. */
function decodeOps(file) {
  const column = (Type, read) => {
    const values = new Type(file.length / RECORD_BYTES);
    for (let i = 0; i < values.length; i++) values[i] = read(i * RECORD_BYTES);
    return values;
  };
  return {
    bytes: column(Float64Array, (at) => file.readUIntLE(at, 6)),
    slot: column(Uint32Array, (at) => file.readUInt32LE(at + 8)),
    stream: column(Uint16Array, (at) => file.readUInt16LE(at + 12)),
    isAlloc: column(Uint8Array, (at) => file.readUInt16LE(at + 14)),
  };
}

module.exports = { decodeOps, encodeOps };
