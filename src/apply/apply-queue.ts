import { RANK_COUNT, rankOf } from '../model/object-id.js';
import type { Io } from '../runtime/behaviour.js';
import type { Action } from './action.js';

const IN_FLIGHT = 8;
// Order is for a smooth start, not for safety, so one request that hangs must not hold up every later rank.
const ORDER_PATIENCE_MS = 2_000;
const GATHER_MS = 1_000;

/** Decides which of the items that are due may start: a few at a time, in dependency order. */
export class ApplyQueue<Item> {
  /** By stage: applies in rising rank, then removals in falling rank. */
  private readonly due = Array.from({ length: 2 * RANK_COUNT }, () => new Set<Item>());
  private readonly running = new Map<Item, { stage: number; blocks: boolean }>();
  private patience: 'unused' | 'running' = 'unused';
  private gathering: { over: boolean } | undefined;

  constructor(
    private readonly io: Io,
    /** Whether later ranks wait for this item. */
    private readonly isAwaited: (item: Item) => boolean,
  ) {}

  get empty(): boolean {
    return this.running.size === 0 && this.due.every(({ size }) => size === 0);
  }

  /** True while removals take every place, but not for long at a time: they may all be hanging. */
  gathersRemovals(): boolean {
    const busy = this.running.size >= IN_FLIGHT && [...this.running.values()].every(({ stage }) => stage >= RANK_COUNT);
    if (!busy || this.gathering?.over) {
      this.gathering = undefined;
    } else if (this.gathering === undefined) {
      const gathering = (this.gathering = { over: false as boolean });
      this.io.after(GATHER_MS, () => (gathering.over = true));
    }
    return this.gathering !== undefined;
  }

  add(item: Item, action: Action): void {
    this.due[stageOf(action)]?.add(item);
  }

  withdraw(item: Item, action: Action): void {
    this.due[stageOf(action)]?.delete(item);
  }

  /** The items that may start now. Each counts as running until `finish`. */
  *take(): Generator<Item> {
    // Applies and removals are ordered apart, so that a hanging removal holds up no change.
    for (const first of [0, RANK_COUNT]) {
      for (let stage = first; stage < first + RANK_COUNT; stage += 1) {
        for (const item of this.due[stage] ?? []) {
          if (this.running.size >= IN_FLIGHT) return;
          this.due[stage]?.delete(item);
          this.running.set(item, { stage, blocks: this.isAwaited(item) });
          yield item;
        }
        if (this.blocks(stage, first + RANK_COUNT)) break;
      }
    }
  }

  finish(item: Item): void {
    this.running.delete(item);
  }

  private blocks(stage: number, end: number): boolean {
    const blockers = [...this.running.values()].filter((run) => run.stage === stage && run.blocks);
    if (blockers.length === 0) return false;
    if (this.patience === 'unused' && this.due.slice(stage + 1, end).some(({ size }) => size > 0)) {
      this.patience = 'running';
      this.io.after(ORDER_PATIENCE_MS, () => {
        this.patience = 'unused';
        for (const run of blockers) run.blocks = false;
      });
    }
    return true;
  }
}

function stageOf(action: Action): number {
  return action.type === 'apply' ? rankOf(action.object) : 2 * RANK_COUNT - 1 - rankOf(action.object);
}
