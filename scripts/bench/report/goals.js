// The project's goals, each checked against one run.
const { OURS, TORCH } = require('../contenders');
const {
  CARD_SIZES,
  KINDS,
  SERIES,
  factor,
  ofKind,
  onCard,
  percent,
  ratio,
  whole,
} = require('./rows');
const { cellOf, compare, isLarge } = require('./series');

const TORCH_IDS = TORCH.map(({ id }) => id);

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

const atMost = (bound, format, text, parts) => ({ text, format, parts, holds: (v) => v <= bound });
const below = (bound, format, text, parts) => ({ text, format, parts, holds: (v) => v < bound });
const atLeast = (bound, format, text, parts) => ({ text, format, parts, holds: (v) => v >= bound });
const byKind = (figure) => Object.fromEntries(KINDS.map((kind) => [kind, figure(kind)]));

/** One trace can dominate a total, so the spread stands beside it. Tiny traces are left out. */
function driverTimeGoal(run, kind, where, series, share) {
  const workloads = (workload) => workload.kind === kind && isLarge(workload);
  const pair = compare(run, { ...series, workloads }, OURS.id, 'torch-expandable');
  const shares = pair?.cases.map(({ ours, theirs }) => ours / theirs).filter(Number.isFinite) ?? [];
  const spread = `${factor(Math.min(...shares))} to ${factor(Math.max(...shares))}`;
  const text = `Cold driver time on ${kind} traces ${where} at most ${share}× that of \`expandable_segments\``;
  return atMost(share, factor, text, {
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
  const peers = run.contenders.map(({ id }) => id).filter((id) => id !== OURS.id);
  return [
    atMost(1.006, ratio, 'Smallest capacity at most 1.006× peak live on recorded traces', {
      '': own(run, ofKind('recorded', SERIES.capacity)),
    }),
    atMost(1.011, ratio, 'Smallest capacity at most 1.011× peak live on serving traces', {
      '': own(run, ofKind('serving', SERIES.capacity)),
    }),
    below(
      1,
      ratio,
      "Smallest capacity below every peer's, at each size of card",
      Object.fromEntries(
        CARD_SIZES.map((size) => [
          `on ${size} GiB`,
          over(run, onCard(size, SERIES.capacity), peers),
        ]),
      ),
    ),
    atMost(
      1,
      ratio,
      "Peak reserved at a 2× limit no higher than the best PyTorch mode's",
      byKind((kind) => over(run, ofKind(kind, SERIES.reserved), TORCH_IDS)),
    ),
    atLeast(
      7,
      factor,
      'At least 7× as fast as the fastest PyTorch mode',
      byKind((kind) => speedUp(run, kind, TORCH_IDS)),
    ),
    atLeast(
      3,
      factor,
      'From JavaScript, at least 3× as fast as the fastest PyTorch mode from C++',
      byKind((kind) => speedUp(run, kind, TORCH_IDS, 'js')),
    ),
    atMost(0, whole, 'No driver call in the third pass of a recorded trace', {
      ...thirdPass(run, 'with no limit', 'calls'),
      ...thirdPass(run, 'at 1.05×', 'tightCalls'),
      ...thirdPass(run, 'with `maxSplitSize`', 'calls', 'split'),
      ...thirdPass(run, 'with both', 'tightCalls', 'split'),
    }),
    driverTimeGoal(run, 'recorded', 'with no limit', SERIES.roomyDriverTime, 0.5),
    ...KINDS.map((kind) => driverTimeGoal(run, kind, 'at 1.05×', SERIES.driverTime, 1)),
    atLeast(
      0.9,
      percent,
      'At least 90% of the bytes freed between small buffers serve large ones',
      { '': own(run, SERIES.waste('mixed')) },
    ),
    atLeast(0.9, percent, 'At least 90% of the bytes in free buckets serve a smaller size', {
      '': own(run, SERIES.waste('tiny')),
    }),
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
    ...(run.stalls ?? []).map(({ name, value, baseline, goal }) =>
      atMost(goal, factor, `${name}, at most ${goal}×`, { '': value / baseline }),
    ),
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
