import type { Catalog } from '../../model/catalog.js';
import { ENVELOPE_CRD } from '../../model/envelope/source.js';
import { CRD_KIND, NAMESPACE_KIND } from '../../model/object-id.js';
import type { MemberConnection } from './connection.js';
import { decideAction, type MemberDecision, type MemberFacts } from './decisions.js';
import type { DeletionCauses } from './deletion-causes.js';
import type { MemberDependencies } from './dependencies.js';
import { WorkIndex } from './work-index.js';

/** The facts of one member, and the ids of its objects by their last decision. */
export class MemberState implements MemberFacts {
  readonly index: WorkIndex;
  clearing = false;
  readonly hosts = new Map<string, string>();
  readonly held = new Set<string>();
  /** Objects that the applier has been asked to discard or orphan. */
  readonly removals = new Set<string>();
  /** Objects whose decision rests on works that do not name them, so that a change to any work may alter it. */
  readonly readingAllWorks = new Set<string>();

  constructor(
    readonly deps: MemberDependencies,
    readonly deletionCauses: DeletionCauses,
    readonly connection: MemberConnection,
  ) {
    this.index = new WorkIndex(deps.settings.adopt, () =>
      Date.parse(deps.caches.crds.items.get(ENVELOPE_CRD.key)?.createdAt ?? ''),
    );
  }

  get memberCatalog(): Catalog | undefined {
    return this.connection.target?.catalog;
  }

  decide(id: string): MemberDecision {
    const decision = decideAction(id, this);
    const { action } = decision;
    for (const ids of [this.hosts, this.held, this.removals, this.readingAllWorks]) ids.delete(id);
    if (action === 'host') this.hosts.set(id, decision.work);
    if (action === 'hold') this.held.add(id);
    if (action === 'discard' || action === 'orphan') this.removals.add(id);
    // A work that arrives later may become the host of a Namespace or a CRD that is held.
    const mayBeHosted = [NAMESPACE_KIND, CRD_KIND].some((kind) => id.startsWith(`${kind}/`));
    const isHeldOnOthers = action === 'hold' && (mayBeHosted || ['memberGate', 'rollout'].includes(decision.reason));
    if (action === 'host' || isHeldOnOthers) this.readingAllWorks.add(id);
    return decision;
  }
}
