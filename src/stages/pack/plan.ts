import type { Destination, Gates, Hold } from '../../model/gates.js';
import type { SelectedObject } from '../../model/resolution.js';
import type { Settings } from '../../model/settings.js';
import type { Draft } from '../../model/work/draft.js';
import type { RolloutMark } from '../../model/work/rollout-mark.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { RemovalState } from '../../verify/removal-verifier.js';
import type { Kept, Removal } from './decide-removal.js';
import type { MailboxFacts } from './orphaning.js';

/** What one policy wants on one cluster. */
export interface DesiredWorks extends Destination {
  /** False if the policy does not select the cluster, and so wants nothing there. */
  readonly isDestination: boolean;
  readonly bindingUid: string | undefined;
  /** The policy names a RolloutStrategy, so none of its entries may be updated from the hub's objects. */
  readonly isStaged?: boolean;
  /** Set if `selected` gives the objects of a revision. */
  readonly rollout?: RolloutMark | undefined;
  readonly selected: (key: string) => SelectedObject | undefined;
}

/** What is to be looked at in that cluster's mailbox. Every other work is left as it is. */
export interface StoredWorks {
  readonly dirty: Iterable<Work>;
  /** Keys of the selected objects that need a place in a work. */
  readonly unassigned: Iterable<string>;
  readonly writing: readonly Draft[];
  /** False while a new work is being created, or its creation backs off. */
  readonly canCreate: boolean;
  isWritable(work: Work): boolean;
  isNameTaken(name: string): boolean;
}

/** One object, as a work is to hold it. */
export interface EntryRequest extends Pick<ManifestEntry, 'orphan' | 'reported'> {
  readonly selected: SelectedObject;
  readonly cluster: string;
  /** An agent applies the cluster's works, and not Bindery. */
  readonly pulled: boolean;
  /** What the mailbox holds of it now. */
  readonly stored: ManifestEntry | undefined;
  /** It is kept only until another policy's work takes over, so it is enough that any policy selects it. */
  readonly handingOver: boolean;
}

/** `loading`: reads are under way. `blocked`: it cannot be rendered or is too large. What is stored then stays. */
export type LoadedEntry = ManifestEntry | 'loading' | 'blocked';

export interface PlanFacts extends MailboxFacts {
  readonly gates: Gates;
  readonly settings: Pick<Settings, 'wdsName' | 'maxNumWrapped' | 'maxSizeWrapped'>;
  readonly identity: string;
  /** See `Hold.awaitsRules`. */
  readonly awaitedRules?: ReadonlySet<string>;
  /** Whether an agent reports on the object's copy, although no work that holds it is known. */
  hasUnexplainedReport(key: string): boolean;
  entryFor(request: EntryRequest): LoadedEntry;
  /** Adds what a loaded entry needs because of the objects that it refers to, or holds it back until they are there. */
  complete?(request: EntryRequest, entry: ManifestEntry): ManifestEntry | Hold;
  removalState(work: Work, key: string): RemovalState;
  /** True once the turn has had its time. What the plan leaves out is planned in the next. */
  shouldYield(): boolean;
}

export interface Plan {
  /** Each is conditional on its `base`. One with no entries deletes the work. */
  readonly writes: Draft[];
  /** Every work that was planned, with the removals from it that live reads must confirm. */
  readonly reads: Map<Work, Removal[]>;
  readonly holds: {
    /** The entries that stay although their work does not need them, by the work's name. */
    readonly removals: Map<string, Kept[]>;
    /** The gates' answer to each addition or update that they were asked about, by the object's key. */
    readonly changes: Map<string, Hold | 'allowed'>;
  };
  /** Keys that no longer fit their work. They are added to another before they are removed from it. */
  readonly outgrown: Set<string>;
  /** Unassigned or outgrown keys that have a place, or that wait for something that will make them dirty again. */
  readonly handled: Set<string>;
  /** Keys to drop from `readAsKept`, since they are wanted again or have been removed. */
  readonly noLongerKept: string[];
}

/** One call of `planWorks`: its inputs, and the plan so far. */
export interface Pass {
  readonly desired: DesiredWorks;
  readonly stored: StoredWorks;
  readonly facts: PlanFacts;
  readonly plan: Plan;
}
