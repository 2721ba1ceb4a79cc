import type { GatedDeletion, Gates, Hold } from '../model/gates.js';
import type { Io } from '../runtime/behaviour.js';
import { Requeue } from '../runtime/requeue.js';

/** Asks the gates about an applier's deletions, and has those that were held tried again once their hold changes. */
export class HeldDeletions {
  /** `cached` is the message of the hold that the caches alone gave. The deletions are retried when one changes. */
  private readonly waiting = new Map<string, { deletion: GatedDeletion; hold: Hold; cached: string | undefined }>();
  private readonly requeue: Requeue;

  constructor(
    io: Io,
    private readonly gates: Pick<Gates, 'holdDeletion' | 'confirmDeletion'>,
    private readonly retry: () => void,
  ) {
    this.requeue = new Requeue(io, () => this.review());
  }

  async reasonToHold(id: string, deletion: GatedDeletion): Promise<string | undefined> {
    const { gates, waiting } = this;
    waiting.delete(id);
    const hold = gates.holdDeletion(deletion) ?? (await gates.confirmDeletion(deletion));
    if (hold === undefined) return undefined;
    waiting.set(id, { deletion, hold, cached: gates.holdDeletion(deletion)?.message });
    this.requeue.on(hold.wakeOn, waiting.size);
    return hold.message ?? `It is held by the ${hold.gate} gate.`;
  }

  private review(): void {
    const waiting = [...this.waiting.values()];
    if (waiting.some(({ deletion, cached }) => this.gates.holdDeletion(deletion)?.message !== cached)) {
      this.waiting.clear();
      return this.retry();
    }
    for (const { hold } of waiting) this.requeue.on(hold.wakeOn, waiting.length);
  }
}
