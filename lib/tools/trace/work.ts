// Follows a trace's budgets and models while it is read, and checks their rows.
import { movesModel, namesModel, Op, opensBudget } from './batch';
import { limits } from './limits';

interface Model {
  /** From 1. */
  number: number;
  name: string;
  pinned: boolean;
  awayBytes: number;
  /** The rows of the refusals during its latest load, until it serves. */
  refusedRows: number[];
}

interface Budget {
  number: number;
  /** What it keeps in the shared arena. */
  kept: number;
  model: Model | undefined;
}

export class Work {
  readonly models = new Map<string, Model>();
  readonly repeatedRows = new Set<number>();
  /** The bytes that models have saved off the device. A sleep row gives its model's total. */
  awayBytes = 0;
  peakBudgetBytes = 0;
  setsLimit = false;

  private readonly open = new Map<number, Budget>();
  private readonly loads = new Set<Budget>();
  private opened = 0;
  private budgetBytes = 0;

  constructor(private readonly fail: (problem: string) => never) {}

  /** Gives the numbers of the row's budget and model, or 0. */
  take(op: Op, id: number | undefined, bytes: number, name: string): [number, number] {
    let model = namesModel(op) ? this.modelNamed(name) : undefined;
    if (model) this.change(model, op, bytes);
    this.setsLimit ||= op === Op.limit;
    if (id === undefined) return [0, model?.number ?? 0];
    const budget = opensBudget(op) ? this.begin(op, id, bytes, model) : this.open.get(id);
    if (!budget) this.fail(`budget ${id} is not open`);
    if (op === Op.end) {
      this.open.delete(id);
      this.loads.delete(budget);
      this.budgetBytes -= budget.kept;
      model = budget.model;
    }
    return [budget.number, model?.number ?? 0];
  }

  noteRefusal(row: number): void {
    for (const { model } of this.loads) model?.refusedRows.push(row);
  }

  private begin(op: Op, id: number, bytes: number, model: Model | undefined): Budget {
    if (this.open.has(id)) this.fail(`budget ${id} is opened again before it has ended`);
    if (this.open.size >= limits.openBudgets) {
      this.fail(`more than ${limits.openBudgets} budgets are open, which is the limit`);
    }
    const kept = op === Op.admit || op === Op.lease ? bytes : 0;
    const budget = { number: ++this.opened, kept, model };
    this.open.set(id, budget);
    if (op === Op.load) this.loads.add(budget);
    this.peakBudgetBytes = Math.max(this.peakBudgetBytes, (this.budgetBytes += kept));
    return budget;
  }

  private change(model: Model, op: Op, bytes: number): void {
    if (op === Op.pin) model.pinned = true;
    if (!movesModel(op)) return;
    const awayBytes = op === Op.sleep ? bytes : 0;
    this.awayBytes += awayBytes - model.awayBytes;
    model.awayBytes = awayBytes;
    if (op === Op.load) for (const row of model.refusedRows) this.repeatedRows.add(row);
    if (op !== Op.unload) model.refusedRows.length = 0;
  }

  private modelNamed(name: string): Model {
    let model = this.models.get(name);
    if (model) return model;
    if (name === '') this.fail("the model's name is missing from the tag column");
    const number = this.models.size + 1;
    if (number > limits.models) {
      this.fail(`there are more than ${limits.models} models, which is the limit`);
    }
    model = { number, name, pinned: false, awayBytes: 0, refusedRows: [] };
    this.models.set(name, model);
    return model;
  }
}
