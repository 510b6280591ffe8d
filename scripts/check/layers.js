// The rule that layers only look down, and that nothing imports or includes in a circle.
const fs = require('node:fs');
const path = require('node:path');

/**
 * From the bottom up. A folder, with its subfolders, may use those of earlier rows. Those of one row
 * may use each other, but not in a circle.
 */
const LAYERS = {
  native: [
    ['base'],
    ['scheduler'],
    ['device'],
    ['alloc/streams'],
    ['alloc/heap'],
    ['alloc/physical'],
    ['alloc/backing'],
    ['alloc/arena'],
    ['accounts'],
    ['residency'],
    ['pool'],
    ['config', 'trace', 'transfer', 'group', 'runtime'],
    ['include', 'capi', 'torch', 'onnx', 'ggml', 'addon'],
  ],
  lib: [
    ['base'],
    ['native'],
    ['pool'],
    ['inspect'],
    ['buckets', 'tiers', 'models', 'plan'],
    ['api'],
    ['adapters/hosting'],
    ['adapters/onnx', 'adapters/llama', 'adapters/register', 'prometheus', 'capi'],
    ['index.ts'],
    ['tools'],
  ],
};

/** The modules that TypeScript text names, in imports of types and lazy requires too. */
function importsIn(text) {
  const ts = require('typescript');
  const names = [];
  const visit = (node) => {
    const loads = ts.isCallExpression(node) && /^(import|require)$/.test(node.expression.getText());
    const name = loads
      ? node.arguments[0]
      : (node.moduleSpecifier ?? node.moduleReference?.expression ?? node.argument?.literal);
    if (name && ts.isStringLiteralLike(name)) names.push(name.text);
    ts.forEachChild(node, visit);
  };
  visit(ts.createSourceFile('source.ts', text, ts.ScriptTarget.Latest, true));
  return names;
}

/** For each thing that a source uses, the files that this could mean, the likeliest first. */
const READERS = {
  native: (text, folder) =>
    Array.from(text.matchAll(/^\s*#\s*include\s*["<](.+?)[">]/gm), ([, name]) =>
      [folder, 'native', 'native/include'].map((base) => path.join(base, name)),
    ),
  lib: (text, folder) =>
    importsIn(text)
      .filter((name) => name.startsWith('.'))
      .map((name) => path.join(folder, name).replace(/\.js$/, ''))
      .map((name) => [`${name}.ts`, `${name}.d.ts`, path.join(name, 'index.ts')]),
};

/** Each source under `top`, with the sources that it uses. */
function readUses(root, top) {
  const files = fs
    .readdirSync(path.join(root, top), { recursive: true })
    .filter((name) => /\.(ts|h|c|cc|inc)$/.test(name))
    .map((name) => path.join(top, name))
    .sort();
  const usesOf = (file) =>
    READERS[top](fs.readFileSync(path.join(root, file), 'utf8'), path.dirname(file)).flatMap(
      (candidates) => candidates.find((candidate) => files.includes(candidate)) ?? [],
    );
  return new Map(files.map((file) => [file, new Set(usesOf(file))]));
}

/** At least one circle of each tangle in `graph`, as a list that ends where it began. */
function circlesOf(graph) {
  const circles = [];
  const seen = new Set();
  const visit = (node, trail) => {
    if (trail.includes(node)) circles.push([...trail.slice(trail.indexOf(node)), node]);
    if (seen.has(node)) return;
    seen.add(node);
    for (const next of graph.get(node)?.keys() ?? []) visit(next, [...trail, node]);
  };
  for (const node of graph.keys()) visit(node, []);
  return circles;
}

function problemsIn(root, top) {
  const layers = LAYERS[top].flatMap((names, row) =>
    names.map((name) => ({ name: `${top}/${name}`, row, peers: new Map() })),
  );
  const layerOf = (file) => layers.find(({ name }) => `${file}/`.startsWith(`${name}/`));
  const uses = readUses(root, top);
  const problems = [];
  for (const [file, targets] of uses) {
    const from = layerOf(file);
    if (!from) problems.push(`${file} is in no layer. See the table in scripts/check/layers.js.`);
    for (const target of targets) {
      const to = layerOf(target);
      if (!from || !to || from === to) continue;
      if (to.row > from.row) problems.push(`${file} uses ${target}, which is in a higher layer.`);
      if (to.row === from.row) from.peers.set(to, `${file} uses ${target}`);
    }
  }
  for (const circle of circlesOf(uses)) problems.push(`A circle of files: ${circle.join(' > ')}`);
  for (const circle of circlesOf(new Map(layers.map((layer) => [layer, layer.peers])))) {
    const steps = circle.slice(1).map((layer, i) => circle[i].peers.get(layer));
    problems.push(`A circle of folders: ${steps.join(', and ')}`);
  }
  return problems;
}

/** One sentence for each break of the rule in the checkout at `root`. */
function layerProblems(root) {
  return Object.keys(LAYERS).flatMap((top) => problemsIn(root, top));
}

module.exports = { layerProblems };
