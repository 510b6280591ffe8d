// The project's goals, each checked against one run.
const { OURS, TORCH } = require('../contenders');
const { KINDS, SERIES, ofKind, ratio, whole } = require('./rows');
const { cellOf, compare, valuesOf } = require('./series');

const TORCH_IDS = TORCH.map(({ id }) => id);
const factor = (value) => `${value.toFixed(2)}×`;

// A figure is null if it was not measured, and NaN if our allocator ran out of memory.
function own(run, series, id = OURS.id) {
  const cell = cellOf(run, series, id);
  return cell && (cell.failed > 0 ? NaN : cell.value);
}

/** Our figure over each rival's. `pick` chooses the least flattering. */
function over(run, series, rivals, { id = OURS.id, pick = Math.max } = {}) {
  const pairs = rivals.map((rival) => compare(run, series, id, rival)).filter(Boolean);
  return pairs.length > 0 ? pick(...pairs.map(({ ours, theirs }) => ours / theirs)) : null;
}

function speedUp(run, kind, rivals, id) {
  const share = over(run, ofKind(kind, SERIES.speed), rivals, { id });
  return share === null ? null : 1 / share;
}

function pagesAboveBestPeer(run) {
  const figure = (name) => ({ ...SERIES.capacity, value: (figures) => figures[name] });
  const pages = new Map(valuesOf(run, figure('pageBytes'), OURS.id));
  const excesses = run.contenders
    .filter(({ id }) => id !== OURS.id)
    .flatMap(({ id }) => compare(run, figure('capacityBytes'), OURS.id, id)?.cases ?? [])
    .map(({ name, ours, theirs }) => (ours - theirs) / pages.get(name));
  return excesses.length > 0 ? Math.max(0, ...excesses) : null;
}

function growth(run, pattern) {
  const [few, many] = ['few', 'many'].map((name) => own(run, SERIES.scaling(name, pattern)));
  return few === null ? null : many / few;
}

const atMost = (bound, format, text, parts) => ({ text, format, parts, holds: (v) => v <= bound });
const atLeast = (bound, format, text, parts) => ({ text, format, parts, holds: (v) => v >= bound });
const byKind = (figure) => Object.fromEntries(KINDS.map((kind) => [kind, figure(kind)]));

/** One trace can dominate a total, so the spread stands beside it. */
function driverTimeGoal(run) {
  const pair = compare(run, ofKind('serving', SERIES.driverTime), OURS.id, 'torch-expandable');
  const shares = pair?.cases.map(({ ours, theirs }) => ours / theirs).filter(Number.isFinite) ?? [];
  const spread = `${factor(Math.min(...shares))} to ${factor(Math.max(...shares))}`;
  const text = 'Modelled driver time on serving traces at most half that of `expandable_segments`';
  return atMost(0.5, factor, text, {
    [shares.length > 1 ? `in total (${spread} by trace)` : '']: pair && pair.ours / pair.theirs,
  });
}

/** Running out of memory misses the goal, but does not hide the calls on the other traces. */
function thirdPass(run, label, experiment, id = OURS.id) {
  const cell = cellOf(run, ofKind('recorded', SERIES.calls(experiment, 3)), id);
  if (!cell?.failed || Number.isNaN(cell.value)) return { [label]: cell && cell.value };
  return { [`on ${cell.failed} but ${whole(cell.value)} on the rest ${label}`]: NaN };
}

function listGoals(run) {
  const capacity = (kind) => own(run, ofKind(kind, SERIES.capacity));
  return [
    atMost(1.005, ratio, 'Smallest capacity at most 1.005× peak live on recorded traces', {
      '': capacity('recorded'),
    }),
    atMost(1.01, ratio, 'Smallest capacity at most 1.01× peak live on serving traces', {
      '': capacity('serving'),
    }),
    atMost(1.02, ratio, 'Smallest capacity at most 1.02× peak live on the worst trace', {
      '': own(run, SERIES.worstCapacity),
    }),
    atMost(
      1,
      (v) => v.toFixed(2),
      "Smallest capacity never more than a page above the best peer's",
      {
        'pages at worst': pagesAboveBestPeer(run),
      },
    ),
    atMost(
      1,
      ratio,
      "Peak reserved at a 2× limit no higher than the best PyTorch mode's",
      byKind((kind) => over(run, ofKind(kind, SERIES.reserved), TORCH_IDS)),
    ),
    atLeast(
      5,
      factor,
      'At least 5× as fast as the fastest PyTorch mode',
      byKind((kind) => speedUp(run, kind, TORCH_IDS)),
    ),
    atLeast(
      1,
      factor,
      'At least as fast as RMM',
      byKind((kind) => speedUp(run, kind, ['rmm'])),
    ),
    atLeast(
      1.5,
      factor,
      'From JavaScript, at least 1.5× as fast as the fastest PyTorch mode from C++',
      byKind((kind) => speedUp(run, kind, TORCH_IDS, 'js')),
    ),
    atMost(0, whole, 'No driver call in the third pass of a recorded trace', {
      ...thirdPass(run, 'with no limit', 'calls'),
      ...thirdPass(run, 'at 1.05×', 'tightCalls'),
      ...thirdPass(run, 'with `maxSplitSize`', 'calls', 'split'),
      ...thirdPass(run, 'with both', 'tightCalls', 'split'),
    }),
    driverTimeGoal(run),
    atMost(
      3,
      factor,
      'At most 3× the time per operation with 1,000,000 live buffers as with 1,000',
      {
        'with a fixed working set': growth(run, 'fixed'),
        'with random frees': growth(run, 'random'),
      },
    ),
    atMost(96, whole, 'At most 96 bytes of host memory a buffer', {
      '': own(run, SERIES.hostBytes),
    }),
    atLeast(2, factor, "With two threads, at least twice the fastest PyTorch mode's rate", {
      '': over(run, SERIES.threads, TORCH_IDS, { pick: Math.min }),
    }),
    atMost(2, factor, 'Recording a trace at most doubles the time per operation', {
      natively: over(run, SERIES.speed, [OURS.id], { id: 'recording' }),
      'from JavaScript': over(run, SERIES.speed, ['js'], { id: 'js-recording' }),
    }),
  ];
}

/** Gives `{ text, measured, met }` for each goal that the run has figures for. */
function checkGoals(run) {
  return listGoals(run).flatMap(({ text, format, parts, holds }) => {
    const taken = Object.entries(parts).filter(([, value]) => value !== null);
    if (taken.length === 0) return [];
    const measured = taken
      .map(([label, value]) =>
        `${Number.isNaN(value) ? 'out of memory' : format(value)} ${label}`.trim(),
      )
      .join(', ');
    return [{ text, measured, met: taken.every(([, value]) => holds(value)) }];
  });
}

module.exports = { checkGoals };
