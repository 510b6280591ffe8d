// Writes a small transformer encoder as an ONNX file, so that nothing has to be downloaded.
// The field numbers are those of onnx.proto.
const FLOAT = 1;
const INT64 = 7;

function varint(value) {
  const bytes = [];
  for (; value > 127; value = Math.floor(value / 128)) bytes.push((value % 128) | 128);
  return Buffer.from([...bytes, value]);
}

/** One protobuf field: a number, text, bytes, or a message given as an array of fields. */
function field(number, value) {
  if (typeof value === 'number') return Buffer.concat([varint(number * 8), varint(value)]);
  const body = Array.isArray(value) ? Buffer.concat(value) : Buffer.from(value);
  return Buffer.concat([varint(number * 8 + 2), varint(body.length), body]);
}

const repeated = (number, values) => values.map((value) => field(number, value));

function valueInfo(name, shape, type = FLOAT) {
  const dimensions = shape.map((size) => [field(typeof size === 'string' ? 2 : 1, size)]);
  const tensorType = [field(1, type), field(2, repeated(1, dimensions))];
  return [field(1, name), field(2, [field(1, tensorType)])];
}

function modelOf(graph) {
  const [irVersion, opset] = [8, 13];
  return Buffer.concat([field(1, irVersion), field(7, graph), field(8, [field(2, opset)])]);
}

const plainNode = (type, inputs, output) =>
  field(1, [...repeated(1, inputs), field(2, output), field(4, type)]);

/** Seeded values from -scale to scale. */
function noise(count, seed, scale = 1) {
  let state = seed * 7919 + 1;
  return Float32Array.from({ length: count }, () => {
    state = (state * 48271) % 2147483647;
    return (state / 2 ** 30 - 1) * scale;
  });
}

/**
 * From `x`, of shape [batch, tokens, width], to `y`, of shape [batch, width]. With a `vocabulary`, it
 * has the input and the output of a text encoder instead.
 */
function encoderModel({ width = 64, layers = 1, seed = 1, vocabulary } = {}) {
  const parts = [];
  const nextName = () => `v${parts.length}`;

  function node(type, inputs, lists = {}, output = nextName()) {
    const attributes = Object.entries(lists).map(([name, value]) =>
      Array.isArray(value)
        ? [field(1, name), ...repeated(8, value), field(20, 7)]
        : [field(1, name), field(3, value), field(20, 2)],
    );
    const links = [...repeated(1, inputs), field(2, output)];
    parts.push(field(1, [...links, field(4, type), ...repeated(5, attributes)]));
    return output;
  }

  function weights(rows, columns) {
    const name = nextName();
    const data = noise(rows * columns, seed * 1000 + parts.length, rows ** -0.5).buffer;
    const shape = repeated(1, [rows, columns]);
    parts.push(field(5, [...shape, field(2, FLOAT), field(8, name), field(9, data)]));
    return name;
  }

  const dense = (input, rows, columns) => node('MatMul', [input, weights(rows, columns)]);

  let x = vocabulary ? node('Gather', [weights(vocabulary, width), 'input_ids']) : 'x';
  for (let layer = 0; layer < layers; layer++) {
    const keys = node('Transpose', [dense(x, width, width)], { perm: [0, 2, 1] });
    const attention = node('Softmax', [node('MatMul', [dense(x, width, width), keys])]);
    x = node('Add', [x, node('MatMul', [attention, dense(x, width, width)])]);
    x = node('Add', [x, dense(node('Relu', [dense(x, width, 4 * width)]), 4 * width, width)]);
  }
  const [input, output] = vocabulary
    ? [
        valueInfo('input_ids', ['batch', 'tokens'], INT64),
        valueInfo(node('Identity', [x], {}, 'last_hidden_state'), ['batch', 'tokens', width]),
      ]
    : [
        valueInfo('x', ['batch', 'tokens', width]),
        valueInfo(node('ReduceMean', [x], { axes: [1], keepdims: 0 }, 'y'), ['batch', width]),
      ];

  return modelOf([...parts, field(2, 'encoder'), field(11, input), field(12, output)]);
}

/**
 * One 3x3 convolution, from `x` of shape [batch, 3, 66, 66] to `y` of [batch, 64, 64, 64], which is
 * 1 MiB for each image. It gives 4 MiB of other weights as `table`. Gives `{ model, data }`, where
 * `data` is those weights: the model has them too, unless it names the file `external`.
 */
function convolutionModel({ seed = 1, external } = {}) {
  const data = Buffer.from(noise(2 ** 20, seed).buffer);
  const tensor = (name, shape, content) =>
    field(5, [...repeated(1, shape), field(2, FLOAT), field(8, name), ...content]);
  const elsewhere = () => [field(13, [field(1, 'location'), field(2, external)]), field(14, 1)];
  const graph = [
    plainNode('Conv', ['x', 'filter'], 'y'),
    plainNode('Reshape', ['weights', 'shape'], 'table'),
    tensor('filter', [64, 3, 3, 3], [field(9, noise(64 * 27, seed).buffer)]),
    tensor('weights', [2 ** 20], external ? elsewhere() : [field(9, data)]),
    field(2, 'convolution'),
    field(11, valueInfo('x', ['batch', 3, 66, 66])),
    field(11, valueInfo('shape', [1], INT64)),
    field(12, valueInfo('y', ['batch', 64, 64, 64])),
    field(12, valueInfo('table', ['size'])),
  ];
  return { model: modelOf(graph), data };
}

/** Doubles `state` into `next`, and then sums so many `copies` of that into `sum`. */
function steppingModel() {
  return modelOf([
    plainNode('Add', ['state', 'state'], 'next'),
    plainNode('Expand', ['next', 'copies'], 'many'),
    plainNode('ReduceSum', ['many'], 'sum'),
    field(2, 'stepping'),
    field(11, valueInfo('state', [1])),
    field(11, valueInfo('copies', [1], INT64)),
    field(12, valueInfo('next', [1])),
    field(12, valueInfo('sum', [1])),
  ]);
}

/** The feeds of one run. `ort` is the loaded onnxruntime-node. */
function encoderInput(ort, batch, { width = 64, tokens = 32 } = {}) {
  const values = noise(batch * tokens * width, batch);
  return { x: new ort.Tensor('float32', values, [batch, tokens, width]) };
}

module.exports = { convolutionModel, encoderInput, encoderModel, steppingModel };
