import type { FleetFacts } from '../model/facts.js';
import type { Io } from '../runtime/behaviour.js';
import { Task } from '../runtime/task.js';
import type { Verifier } from './verifier.js';

const BATCH = 512;

/** `go` if consistent reads agree that the thing may be removed, `stay` if they say that it is wanted. */
export type RemovalVerdict = 'go' | 'stay' | 'undecided';

interface Ticket {
  state: 'queued' | 'asked' | RemovalVerdict;
  readonly question: (facts: FleetFacts) => RemovalVerdict;
  readonly onVerdict: () => void;
}

/**
 * The middle step of every removal: mark the holder (a work or a Binding), confirm, then remove on the marked version.
 * A ruling lasts only while the mark has stood since before it was asked for. An owner that wants the thing clears the
 * mark, so a removal that was confirmed by a frozen replica and sent late meets a conflict.
 */
export class RemovalVerifier {
  private readonly holders = new Map<string, Map<string, Ticket>>();
  private readonly queue = new Set<Ticket>();
  private readonly parked: Ticket[] = [];
  private readonly task: Task;
  private readonly pause: Task;

  constructor(private readonly at: { io: Io; verifier: Verifier }) {
    this.task = new Task(at.io);
    this.pause = new Task(at.io, () => this.unpark());
  }

  get idle(): boolean {
    return this.holders.size === 0;
  }

  get error(): string | undefined {
    if (this.idle) this.pause.reset();
    return this.pause.error;
  }

  /**
   * Notes everything that a holder would now remove, and gives each thing's next step. `marked` says whether the
   * stored holder carries its mark.
   */
  review<T extends { key: string; marked: boolean }>(
    holder: string,
    leaving: readonly T[],
    question: (facts: FleetFacts, item: T) => RemovalVerdict,
    onVerdict: () => void,
  ): Map<string, 'mark' | 'remove' | 'keep'> {
    const old = this.holders.get(holder);
    const tickets = new Map<string, Ticket>();
    const steps = new Map<string, 'mark' | 'remove' | 'keep'>();
    for (const item of leaving) {
      let ticket = old?.get(item.key);
      if (!item.marked && ticket?.state !== 'stay') ticket = undefined;
      if (item.marked && ticket === undefined) {
        ticket = { state: 'queued', question: (facts) => question(facts, item), onVerdict };
        this.queue.add(ticket);
      }
      if (ticket) tickets.set(item.key, ticket);
      steps.set(item.key, ticket?.state === 'go' ? 'remove' : ticket?.state === 'stay' ? 'keep' : 'mark');
    }
    for (const [key, ticket] of old ?? []) if (tickets.get(key) !== ticket) this.queue.delete(ticket);
    if (leaving.length > 0) this.holders.set(holder, tickets);
    else this.holders.delete(holder);
    return steps;
  }

  /** After a failed write nothing is known of the mark. */
  revoke(holder: string): void {
    for (const ticket of this.holders.get(holder)?.values() ?? []) this.queue.delete(ticket);
    this.holders.delete(holder);
  }

  /** Another writer may have cleared a mark and set it again. */
  revokeAll(): void {
    for (const tickets of this.holders.values()) {
      for (const ticket of tickets.values()) ticket.onVerdict();
      tickets.clear();
    }
    this.queue.clear();
  }

  reconcile(): void {
    if (!this.task.free || this.queue.size === 0) return;
    const batch: Ticket[] = [];
    for (const ticket of this.queue) {
      this.queue.delete(ticket);
      ticket.state = 'asked';
      if (batch.push(ticket) === BATCH) break;
    }
    const rulings = this.at.verifier.confirm((facts) => batch.map((ticket) => ticket.question(facts)));
    this.task.run(rulings, ({ result, error }) => {
      batch.forEach((ticket, index) => {
        ticket.state = result[index] ?? 'undecided';
        if (ticket.state !== 'go') this.parked.push(ticket);
        ticket.onVerdict();
      });
      if (this.parked.length > 0 && this.pause.free) {
        this.pause.backOff(error && `Nothing is removed until it can be confirmed: ${error}`);
      }
    });
  }

  /** Drops the tickets that got no `go`, so that their holders ask afresh. */
  private unpark(): void {
    const parked = new Set(this.parked.splice(0));
    for (const tickets of this.holders.values()) {
      for (const [key, ticket] of tickets) if (parked.has(ticket)) tickets.delete(key);
    }
    for (const ticket of parked) ticket.onVerdict();
  }
}
