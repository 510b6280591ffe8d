// A fact is one line of text. A later version may add facts, and must keep those of the release.

const isRecord = (value) => typeof value === 'object' && value !== null;

/** The fields of `value` and their types. A null says only that its field is there. */
function shapeOf(path, value) {
  if (value === null) return [path];
  if (Array.isArray(value)) {
    return [path, `${path}: array`, ...value.flatMap((item) => shapeOf(`${path}[]`, item))];
  }
  const fields = isRecord(value) ? Object.entries(value) : [];
  return [
    path,
    `${path}: ${typeof value}`,
    ...fields.flatMap(([name, field]) => shapeOf(`${path}.${name}`, field)),
  ];
}

/** The values themselves. Use it only for those that placement and page size cannot change. */
function valuesOf(path, value) {
  if (value === undefined) return [];
  if (!isRecord(value) || Array.isArray(value)) return [`${path} = ${JSON.stringify(value)}`];
  return Object.entries(value).flatMap(([name, field]) => valuesOf(`${path}.${name}`, field));
}

const pick = (object, ...names) => Object.fromEntries(names.map((name) => [name, object[name]]));

/** For a program, which prints its facts as it finds them. */
const print = (facts) => console.log(facts.join('\n'));
const printShape = (path, value) => print(shapeOf(path, value));
const printValues = (path, value) => print(valuesOf(path, value));

/** The pool's metrics whose names match, with their labels. The values of `varying` ones are left out. */
async function printMetrics(pool, names, varying = []) {
  const registry = new (require('prom-client').Registry)();
  require('vrampool/prometheus').registerMetrics(registry, pool);
  for (const { name, type, aggregator, values } of await registry.getMetricsAsJSON()) {
    if (!names.test(name)) continue;
    console.log(`${name} is a ${type}, merged by ${aggregator}`);
    for (const [label, value] of values.flatMap(({ labels }) => Object.entries(labels))) {
      console.log(`${name} has ${label}${varying.includes(label) ? '' : `=${value}`}`);
    }
  }
}

/** Whether `names` has each field, flag and exported value that the fact is about. */
function isDocumented(fact, names) {
  const subject = fact.split(' = ')[0];
  const used = subject.match(/(?<=\.)\w+|--[\w-]+|\w+(?= is a value)/g) ?? [];
  return used.every((name) => names.has(name));
}

/** The facts to keep of a program's output: each once, and none that another implies. */
function essentialFacts(output) {
  const facts = new Set(output.split('\n').filter(Boolean));
  for (const fact of facts) if (fact.includes(': ')) facts.delete(fact.split(': ')[0]);
  return [...facts].sort();
}

module.exports = {
  essentialFacts,
  isDocumented,
  pick,
  printMetrics,
  printShape,
  printValues,
  shapeOf,
};
