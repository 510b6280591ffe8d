// Rewrites a trace so that its budgets run one at a time. A replay has no queue, so leases that
// overlapped would fail under a limit at which a server makes them wait.
import { Op, opensBudget } from '../trace/batch';
import { TraceBuilder } from '../trace/builder';
import { roundUp } from '../trace/min-capacity';
import type { Trace } from '../trace/trace';

const ALIGNMENT = 256;

interface Held {
  run: Run;
  slot: number;
  bytes: number;
}

interface Run {
  op: Op;
  name: string;
  size: number;
  /** Its live buffers. A Map by slot would be slow, for the reason that id-table.ts gives. */
  buffers: Set<Held>;
  liveBytes: number;
  peakBytes: number;
}

export interface InTurn {
  /** Each budget comes where it ended, is as large as its work, and has only what outlived it. */
  trace: Trace;
  leases: number;
  /** The leases that took more than their budgets. */
  outgrown: number;
}

export function inTurn(source: Trace): InTurn {
  const builder = new TraceBuilder('', source.format);
  const totals = { leases: 0, outgrown: 0 };
  const runs = new Map<number, Run>();
  const heldInSlot: (Held | undefined)[] = [];
  const loadedBytes = new Map<string, number>();
  let current: Run | undefined;

  function alloc(slot: number, bytes: number): void {
    const held = (heldInSlot[slot] = current && { run: current, slot, bytes });
    if (!held) {
      builder.alloc(slot, bytes, 0, '');
      return;
    }
    const { run } = held;
    run.buffers.add(held);
    run.liveBytes += roundUp(bytes, ALIGNMENT);
    run.peakBytes = Math.max(run.peakBytes, run.liveBytes);
  }

  function free(slot: number, bytes: number): void {
    const held = heldInSlot[slot];
    if (held?.run.buffers.delete(held)) held.run.liveBytes -= roundUp(bytes, ALIGNMENT);
    else builder.free(slot);
  }

  function end(run: Run, number: number): void {
    const { op, name, size, buffers, peakBytes } = run;
    // A load's recorded size follows from the limit of that time. The pool expects what it took last.
    const bytes = op === Op.load ? (loadedBytes.get(name) ?? 0) : Math.max(size, peakBytes);
    if (op === Op.load && run.liveBytes > 0) loadedBytes.set(name, run.liveBytes);
    builder.happen(op, number, bytes, name);
    if (buffers.size > 0) builder.happen(Op.for, number, 0, '');
    for (const kept of buffers) builder.alloc(kept.slot, kept.bytes, 0, '');
    builder.happen(Op.end, number, 0, '');
    buffers.clear();
    runs.delete(number);
    if (run === current) current = undefined;
    if (op !== Op.lease && op !== Op.resident) return;
    totals.leases++;
    if (peakBytes > size) totals.outgrown++;
  }

  for (const batch of source.batches) {
    for (let at = 0; at < batch.length; at++) {
      const [op, slot, bytes] = [batch.op[at] as Op, batch.slot[at] ?? 0, batch.bytes[at] ?? 0];
      if (op === Op.alloc) alloc(slot, bytes);
      else if (op === Op.free) free(slot, bytes);
      else if (op === Op.for) current = runs.get(slot);
      else if (op === Op.end) end(runs.get(slot) as Run, slot);
      else if (op !== Op.refused) {
        const name = source.models[(batch.stream[at] ?? 0) - 1]?.name ?? '';
        if (!opensBudget(op)) builder.happen(op, undefined, bytes, name);
        else
          runs.set(slot, { op, name, size: bytes, buffers: new Set(), liveBytes: 0, peakBytes: 0 });
      }
    }
  }
  runs.forEach(end);
  const trace = { ...builder.finish(), asRecorded: false };
  return { ...totals, trace };
}
