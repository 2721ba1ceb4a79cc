import type { FleetFacts } from '../model/facts.js';
import type { Io } from '../runtime/behaviour.js';
import { Confirmations } from './confirmations.js';
import type { Verifier } from './verifier.js';

const BATCH = 512;

/** `go` if consistent reads agree that the item may be removed, `stay` if they say that it is wanted. */
export type RemovalVerdict = 'go' | 'stay' | 'undecided';

/** What is known of a removal: no reads were asked for, they have not ended, or their verdict. */
export type RemovalState = 'unasked' | 'pending' | RemovalVerdict;

/** `confirm` starts the reads and `wait` awaits them; the mark stays on for both. `keep` clears it. */
export type RemovalStep = 'mark' | 'confirm' | 'wait' | 'remove' | 'keep';

/**
 * The next step for an item that the caches say should leave its holder, which is a ManifestWork or a Binding.
 * `marked` says whether the stored holder carries the removal mark.
 *
 * The caches may be behind, so consistent reads must confirm every removal. That alone is not enough:
 *
 * 1. Replica A confirms that nothing wants the item, and freezes before it sends its write.
 * 2. A user selects the item again. Replica B, which has taken over, finds it in the holder and has nothing to write.
 * 3. A wakes up. The holder's resourceVersion has not changed, so A's write succeeds and deletes a wanted object.
 *
 * So A first writes a mark on the holder, then confirms, and then removes on condition that the holder is still at the
 * marked version. In step 2, B finds a mark on a holder whose items are all wanted and clears it, so A's late write
 * meets a conflict. This holds only if the mark has stood since before the reads began: a `go` for a holder that has no
 * mark is void, and the removal starts over.
 */
export function nextRemovalStep(marked: boolean, state: RemovalState): RemovalStep {
  if (state === 'stay') return 'keep';
  if (!marked) return 'mark';
  if (state === 'unasked') return 'confirm';
  return state === 'go' ? 'remove' : 'wait';
}

interface Removal {
  readonly question: (facts: FleetFacts) => RemovalVerdict;
  readonly onVerdict: () => void;
}

/** Takes each removal through the steps of `nextRemovalStep`. Its owner makes the writes, and it makes the reads. */
export class RemovalVerifier {
  /** By holder, and then by the item's key. */
  private readonly holders = new Map<string, Map<string, Removal>>();
  private readonly confirmations: Confirmations<Removal, Removal, RemovalVerdict>;

  constructor({ io, verifier }: { io: Io; verifier: Pick<Verifier, 'confirm'> }) {
    this.confirmations = new Confirmations(io, {
      batchSize: BATCH,
      read: async (removals) => {
        const { result, error } = await verifier.confirm((facts) => removals.map(({ question }) => question(facts)));
        return { result, error: error && `Nothing is removed until it can be confirmed: ${error}` };
      },
      confirms: (verdict) => verdict === 'go',
      onChange: ({ onVerdict }) => onVerdict(),
    });
  }

  get idle(): boolean {
    return this.holders.size === 0;
  }

  get error(): string | undefined {
    if (this.idle) this.confirmations.recover();
    return this.idle ? undefined : this.confirmations.error;
  }

  /** Takes everything that the holder would now remove, and says what its next write is to do with each item. */
  review<T extends { key: string; marked: boolean }>(
    holder: string,
    leaving: readonly T[],
    question: (facts: FleetFacts, item: T) => RemovalVerdict,
    onVerdict: () => void,
  ): Map<string, 'mark' | 'remove' | 'keep'> {
    const earlier = this.holders.get(holder);
    const removals = new Map<string, Removal>();
    const steps = new Map<string, 'mark' | 'remove' | 'keep'>();
    for (const item of leaving) {
      let removal = earlier?.get(item.key);
      const step = nextRemovalStep(item.marked, this.stateOf(holder, item.key));
      if (step === 'confirm') {
        removal = { question: (facts) => question(facts, item), onVerdict };
        this.confirmations.ask(removal, removal);
      }
      if (removal && step !== 'mark') removals.set(item.key, removal);
      steps.set(item.key, step === 'remove' || step === 'keep' ? step : 'mark');
    }
    for (const [key, removal] of earlier ?? []) if (removals.get(key) !== removal) this.confirmations.revoke(removal);
    if (leaving.length > 0) this.holders.set(holder, removals);
    else this.holders.delete(holder);
    return steps;
  }

  /** Call after a failed write, when it is not known whether the holder's mark has stood. */
  revoke(holder: string): void {
    for (const removal of this.holders.get(holder)?.values() ?? []) this.confirmations.revoke(removal);
    this.holders.delete(holder);
  }

  /** Call after another replica's write, since that replica may have cleared a mark and set it again. */
  revokeAll(): void {
    for (const removals of this.holders.values()) {
      for (const removal of removals.values()) {
        this.confirmations.revoke(removal);
        removal.onVerdict();
      }
      removals.clear();
    }
  }

  reconcile(): void {
    this.confirmations.reconcile();
  }

  stateOf(holder: string, key: string): RemovalState {
    const removal = this.holders.get(holder)?.get(key);
    const confirmation = removal && this.confirmations.get(removal);
    return confirmation ? (confirmation.answer ?? 'pending') : 'unasked';
  }
}
