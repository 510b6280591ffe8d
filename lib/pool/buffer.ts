import { inspect } from 'node:util';
import type { PoolLink } from './link';
import { bytesOf, wholeNumberOf } from '../base/arguments';
import { type BufferRef, nativeBuffers } from '../native/buffers';
import { invalidArgument, makeError, notConstructible } from '../base/errors';
import { formatSize, parseSize, type Size } from '../base/size';
import { offsetWithin } from './range';
import { Stream } from './stream';
import { issueToken, type TransferToken } from './token';

const enum State {
  Live,
  /** Live, and a model's that may be asleep. */
  Resident,
  Freed,
  Transferred,
}

const addressWords = new Int32Array(2);
const addressBits = new BigUint64Array(addressWords.buffer);

/** Memory from a pool. It stays allocated until it is freed: the garbage collector frees nothing. */
export class DeviceBuffer implements Disposable {
  readonly #link: PoolLink;
  readonly #index: number;
  readonly #generation: number;
  // Two small integers, since a bigint or a double would be a second heap object.
  readonly #addressLow: number;
  readonly #addressHigh: number;
  readonly #byteLength: number;
  #state = State.Live;

  /** @internal */
  constructor(
    link: PoolLink,
    index: number,
    generation: number,
    addressLow: number,
    addressHigh: number,
    byteLength: number | undefined,
  ) {
    if (byteLength === undefined) throw notConstructible('DeviceBuffer', 'pool.alloc(size)');
    this.#link = link;
    this.#index = index;
    this.#generation = generation;
    this.#addressLow = addressLow;
    this.#addressHigh = addressHigh;
    this.#byteLength = byteLength;
  }

  /**
   * The value, if it is a buffer of this pool.
   * @internal
   */
  static of(value: unknown, link: PoolLink, name = 'buffer'): DeviceBuffer {
    if (typeof value !== 'object' || value === null || !(#link in value)) {
      throw invalidArgument(name, 'a DeviceBuffer', value);
    }
    if (value.#link !== link) {
      const size = formatSize(value.#byteLength);
      throw makeError('INVALID_ARGUMENT', `The ${name} of ${size} belongs to another pool.`);
    }
    return value;
  }

  /** The device pointer, aligned to 256 bytes unless this is a slice. It is 0n for an empty buffer. */
  get address(): bigint {
    this.#requireLive();
    if (this.#state === State.Resident) nativeBuffers().requireAwake(this.ref);
    return this.#bits();
  }

  #bits(): bigint {
    addressWords[0] = this.#addressLow;
    addressWords[1] = this.#addressHigh;
    return addressBits[0] as bigint;
  }

  /** The size that was asked for. */
  get byteLength(): number {
    return this.#byteLength;
  }

  /** @internal */
  get live(): boolean {
    return this.#state <= State.Resident && !this.#link.closed;
  }

  /** @internal */
  get ref(): BufferRef {
    this.#requireLive();
    return [this.#link.id, this.#index >>> 0, this.#generation >>> 0];
  }

  /**
   * Live, and no model's resident.
   * @internal
   */
  get alwaysThere(): boolean {
    return this.#state === State.Live;
  }

  /** @internal */
  markResident(): void {
    this.#state = State.Resident;
  }

  /** Copies all of `view` into the buffer at byte `offset`, and returns when that is done. */
  write(view: ArrayBufferView, offset: Size = 0): void {
    const bytes = bytesOf(view);
    nativeBuffers().write(this.ref, this.#locate(offset, bytes.length), bytes);
  }

  /** Fills all of `view` from byte `offset` of the buffer, and returns it. */
  read<View extends ArrayBufferView>(view: View, offset: Size = 0): View {
    const bytes = bytesOf(view);
    nativeBuffers().read(this.ref, this.#locate(offset, bytes.length), bytes);
    return view;
  }

  /** Like `write`, off the event loop. The data is taken at once, so `view` is free for reuse. */
  async writeAsync(view: ArrayBufferView, offset: Size = 0): Promise<void> {
    const bytes = bytesOf(view);
    await nativeBuffers().writeAsync(this.ref, this.#locate(offset, bytes.length), bytes);
  }

  /** Like `read`, off the event loop. `view` is filled just before the promise resolves. */
  async readAsync<View extends ArrayBufferView>(view: View, offset: Size = 0): Promise<View> {
    const bytes = bytesOf(view);
    await nativeBuffers().readAsync(this.ref, this.#locate(offset, bytes.length), bytes);
    return view;
  }

  /** Sets every byte, in the order of the buffer's stream. */
  fill(byte: number): void {
    const bytes = this.#byteLength;
    nativeBuffers().fill(this.ref, this.#locate(0, bytes), bytes, wholeNumberOf(byte, 'byte', 255));
  }

  /** Copies on the device from a buffer of the same pool: by default all of it, to offset 0. */
  copyFrom(source: DeviceBuffer, offset: Size = 0, sourceOffset: Size = 0, length?: Size): void {
    const from = DeviceBuffer.of(source, this.#link, 'source');
    const start = parseSize(sourceOffset, 'sourceOffset');
    const bytes = from.#lengthFrom(start, length);
    const [ref, fromRef] = [this.ref, from.ref];
    const target = this.#locate(offset, bytes);
    nativeBuffers().copy(ref, target, fromRef, from.#locate(start, bytes), bytes);
  }

  /**
   * A view of `length` bytes from `offset`, by default to the end. Nothing is copied or allocated. It
   * lasts as long as this buffer, and cannot be freed or transferred by itself.
   */
  slice(offset: Size = 0, length?: Size): DeviceBuffer {
    const bytes = this.#lengthFrom(parseSize(offset, 'offset'), length);
    const start = this.#locate(offset, bytes, 'slice');
    const whole = Slice.wholeOf(this);
    whole.#requireLive();
    return new Slice(this.#link, whole, start, bytes);
  }

  /** By default, the rest of the buffer. */
  #lengthFrom(start: number, length: Size | undefined): number {
    if (length === undefined) return Math.max(this.#byteLength - start, 0);
    return parseSize(length, 'length');
  }

  /** Where a range of this buffer or slice starts in the whole buffer. */
  #locate(offset: Size, bytes: number, action?: string): number {
    const name = this instanceof Slice ? 'a slice' : 'a buffer';
    return Slice.startOf(this) + offsetWithin(offset, bytes, this.#byteLength, name, action);
  }

  /** After the free, keeps the memory from reuse until the work then queued on `stream` is done. */
  usedOn(stream: Stream): void {
    nativeBuffers().usedOn(this.ref, Stream.idOf(stream, this.#link));
  }

  /** Gives the buffer up, for `pool.receive(token)` in any thread. Nothing is copied. */
  transfer(): TransferToken {
    const token = issueToken(this.ref, this.#link);
    this.#state = State.Transferred;
    this.#link.leaks?.forget(this.#index, true);
    return token;
  }

  /** Gives the memory back to the pool. A second call throws `ERR_VRAMPOOL_FREED`. */
  free(): void {
    if (this.#state > State.Resident) throw this.#gone();
    this.#link.free(this.#index, this.#generation);
    this.#state = State.Freed;
  }

  /** Frees the buffer, unless it was freed or transferred, or its pool was closed. */
  [Symbol.dispose](): void {
    if (this.live) this.free();
  }

  /** @internal */
  [inspect.custom](): string {
    if (!(#state in this)) return 'DeviceBuffer {}';
    const place = this.live ? `at 0x${this.#bits().toString(16)}` : 'released';
    return `DeviceBuffer <${formatSize(this.#byteLength)}, ${place}>`;
  }

  #requireLive(): void {
    if (this.#state > State.Resident) throw this.#gone();
    this.#link.requireOpen();
  }

  #gone(): Error {
    const fate = this.#state === State.Freed ? 'freed' : 'transferred';
    return makeError('FREED', `The buffer of ${formatSize(this.#byteLength)} was already ${fate}.`);
  }
}

/** A subclass, so that whole buffers carry no field for it. Its state is the whole buffer's. */
class Slice extends DeviceBuffer {
  readonly #whole: DeviceBuffer;
  readonly #start: number;

  constructor(link: PoolLink, whole: DeviceBuffer, start: number, byteLength: number) {
    super(link, 0, 0, 0, 0, byteLength);
    this.#whole = whole;
    this.#start = start;
  }

  static wholeOf(buffer: DeviceBuffer): DeviceBuffer {
    return #whole in buffer ? buffer.#whole : buffer;
  }

  static startOf(buffer: DeviceBuffer): number {
    return #start in buffer ? buffer.#start : 0;
  }

  override get address(): bigint {
    return this.#whole.address + BigInt(this.#start);
  }

  override get live(): boolean {
    return this.#whole.live;
  }

  override get ref(): BufferRef {
    return this.#whole.ref;
  }

  override transfer(): never {
    throw notWhole('transferred');
  }

  override free(): never {
    throw notWhole('freed');
  }

  override [Symbol.dispose](): void {
    // It owns nothing.
  }

  override [inspect.custom](): string {
    if (!(#whole in this)) return 'DeviceBuffer {}';
    const size = formatSize(this.byteLength);
    return `DeviceBuffer <${size} at offset ${this.#start} of ${inspect(this.#whole)}>`;
  }
}

function notWhole(fate: string): Error {
  return makeError('INVALID_ARGUMENT', `A slice cannot be ${fate}, only the buffer that it is of.`);
}
