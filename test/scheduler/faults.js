// Shows that the proof can fail. Each fault is planted in a copy of the scheduler, and some part of
// the proof must catch it. Usage: node test/scheduler/faults.js [PART_OF_A_NAME]
const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

/** A name, a file, a text that occurs once in it, whatever its white space, and the replacement. */
const FAULTS = [
  [
    'a wake lets go of its room before its lease has it',
    'turns.cc',
    'if (turn.rank.ticket == request.ticket) return ahead(arrived ? kArrived : kArriving);',
    'if (turn.rank.ticket == request.ticket && arrived) return {kLastRank.due - 1, 0, request.ticket};',
  ],
  [
    'a cached verdict is never forgotten',
    'supply.cc',
    'waiter.triedIn == epoch && (free_ <= waiter.freeThen || tooLittle)',
    'waiter.triedIn != 0 && epoch != 0',
  ],
  [
    'nested work overtakes for ever',
    'turns.cc',
    'if (!gathering || (awake',
    'if (!gathering || state.blockedWork > 0 || request.kind == Kind::Budget || (awake',
  ],
  [
    'hidden nesting is ignored',
    'state.cc',
    'waiter.rank = {request.due, ticket, ticket};',
    'waiter.rank = {request.due, ticket, ticket}; waiter.request.hidden = false;',
  ],
  [
    "members wait on each other's promises",
    'pass.cc',
    'if (gathering_ || (head.nested == 0',
    'if (gathering_ || !heads_.empty() || (head.nested == 0',
  ],
  [
    'it gives up whatever the timeout',
    'patience.cc',
    'request.timed || !(waiter.cause == Cause::Device ||',
    '!(waiter.cause != Cause::None ||',
  ],
  [
    'a whole model is evicted for one page',
    'victims.cc',
    'candidates.back().bytes -= gained - lack;',
    'gained = lack;',
  ],
  [
    'a leased model is a victim',
    'supply.cc',
    '!model.leases.empty() || footprint.inUse ||',
    'footprint.inUse ||',
  ],
  [
    'a pinned model is a victim',
    'supply.cc',
    'model.definition.pinned || way == Way::Stay',
    'way == Way::Stay',
  ],
  [
    'a stale row is believed',
    'supply.cc',
    'return peer.freshFor(ticket);',
    'return ticket != peer.member + kUnbounded;',
  ],
  [
    'a stopped member is waited for',
    'pass.cc',
    'if (peer.silent || !row.contends()) continue;',
    'if (!row.contends()) continue;',
  ],
  [
    'nobody polls for a death',
    'publish.cc',
    'unannounced && !state.waiters.empty()',
    'unannounced && state.waiters.empty()',
  ],
  [
    'only members that hold memory are watched',
    'publish.cc',
    'watchesIt && peer.counts()',
    'watchesIt && (peer.couldGive() || &peer == first || theirs.probes != 0)',
  ],
  [
    'no deadlock is broken',
    'deadlock.cc',
    'all.running + all.transfers > 0',
    'all.running + all.transfers >= 0',
  ],
  [
    'the oldest nested waiter fails',
    'deadlock.cc',
    'state.nested.rbegin()',
    'state.nested.begin()',
  ],
  [
    'a head without hope holds the line for ever',
    'step.cc',
    'if (inVain) state_.overdueUpTo',
    'if (inVain && waiter->request.timed) state_.overdueUpTo',
  ],
  [
    'passers starve a stalled head',
    'patience.cc',
    'found.awaitsPassers && waiter.passed < kMostPasses',
    'found.awaitsPassers && waiter.passed > kMostPasses',
  ],
  [
    'waiting does not raise a request',
    'state.cc',
    'waiter.rank = {request.due, ticket, ticket};',
    'waiter.rank = {-request.priority, ticket, ticket};',
  ],
  ['a miss waits for an unload', 'assess.cc', 'bytes - from_.unloading +', 'bytes +'],
  [
    'a follower has no cause',
    'pass.cc',
    'return wait(waiter, state_.waiters.at(front_).cause);',
    'return Effect::None;',
  ],
];

const PARTS = [['simulate', '0', '1500', '4'], ['check', '0', '100', '3000'], ['crowds']];

const root = path.join(__dirname, '../..');
const scheduler = path.join(root, 'native/scheduler');
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vrampool-faults-'));
const program = path.join(folder, 'proof');

function compile(source, object) {
  const includes = ['native', 'test'].map((name) => `-I${path.join(root, name)}`);
  execFileSync('c++', ['-std=c++17', '-O1', ...includes, '-c', source, '-o', object]);
  return object;
}

function sourcesIn(directory) {
  const names = fs.readdirSync(directory).filter((name) => name.endsWith('.cc'));
  return names.map((name) => path.join(directory, name));
}

/** The text of `file` with the fault in it. */
function plant([name, file, text, replacement]) {
  const words = text.split(/\s+/).map((word) => word.replace(/[^\w]/g, '\\$&'));
  const parts = fs
    .readFileSync(path.join(scheduler, file), 'utf8')
    .split(new RegExp(words.join('\\s+')));
  if (parts.length !== 2) throw new Error(`"${name}" no longer applies to ${file}.`);
  return parts.join(replacement);
}

/** The first part that finds a broken rule, and what it found. A crash is no finding. */
function firstFinding(objects) {
  execFileSync('c++', [...objects, '-o', program]);
  for (const part of PARTS) {
    const { status, stdout } = spawnSync(program, part, { encoding: 'utf8', timeout: 300_000 });
    if (status === 1) return `${part[0]}: ${/^broken in (.*)/m.exec(stdout)[1]}`;
    if (status !== 0) throw new Error(`${part[0]} crashed or hung.`);
  }
  return undefined;
}

try {
  const faults = FAULTS.filter(([name]) => name.includes(process.argv[2] ?? ''));
  const texts = faults.map(plant);
  const proof = path.join(folder, 'proof.cc');
  fs.writeFileSync(
    proof,
    sourcesIn(__dirname)
      .map((file) => `#include "${file}"\n`)
      .join(''),
  );
  const objects = new Map(
    [proof, ...sourcesIn(scheduler)].map((file) => [
      path.basename(file),
      compile(file, path.join(folder, `${path.basename(file)}.o`)),
    ]),
  );
  const unplanted = firstFinding(objects.values());
  if (unplanted) throw new Error(`The proof fails with no fault planted. ${unplanted}`);

  faults.forEach(([name, file], index) => {
    const source = path.join(folder, file);
    fs.writeFileSync(source, texts[index]);
    const faulty = new Map(objects).set(file, compile(source, path.join(folder, 'fault.o')));
    const finding = firstFinding(faulty.values());
    console.log(`${name}\n  ${finding ?? 'NOT CAUGHT'}`);
    if (!finding) process.exitCode = 1;
  });
} finally {
  fs.rmSync(folder, { recursive: true });
}
