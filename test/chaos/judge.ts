import { sum } from '../../src/util/collections.js';
import { checkEnd, Replay } from './checker.js';
import type { Change, Violation } from './model.js';
import { checkStatusEnd, StatusReplay } from './status-checker.js';

/** Applies every rule to a run's history as it is recorded, and prints each violation at once. */
export class Judge {
  readonly violations: string[] = [];
  stalled = false;
  private readonly delivery = new Replay();
  private readonly status = new StatusReplay();
  private readonly writes = new Map<string, number>();

  constructor(private readonly print: (line: string) => void) {}

  step(change: Change) {
    this.writes.set(change.kind, this.writesTo(change.kind) + 1);
    for (const replay of [this.delivery, this.status]) {
      replay.step(change);
      this.reportAll(replay.violations.splice(0));
    }
  }

  /** Every watch has caught up at this revision. */
  rested(revision: number) {
    this.status.restedAt = revision;
  }

  end() {
    this.reportAll([...checkEnd(this.status.state), ...checkStatusEnd(this.status.state)]);
  }

  stall(why: string) {
    this.stalled = true;
    this.report(`stalled: ${why}`);
  }

  report(violation: string) {
    this.violations.push(violation);
    this.print(`VIOLATION ${violation}`);
  }

  writesTo(...kinds: string[]): number {
    return sum(kinds, (kind) => this.writes.get(kind) ?? 0);
  }

  private reportAll(violations: Violation[]) {
    for (const { rule, text } of violations) this.report(`${rule}: ${text}`);
  }
}
