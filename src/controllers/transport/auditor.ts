import type { ObjectRef } from '../../api/identity.js';
import { storedIn } from '../../model/removal-ledger.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { AuditEntry } from '../../runtime/telemetry/audit.js';
import { release } from '../../stages/pack/release.js';
import type { MailboxContext, WorkPlanner } from './work-planner.js';

/** Tells what has come into one mailbox or left it, once the cache shows that: a write's reply can be lost. */
export class Auditor {
  private readonly expected = new Map<string, AuditEntry>();

  constructor(
    private readonly context: MailboxContext,
    private readonly planner: WorkPlanner,
    private readonly cluster: string,
  ) {}

  /** Call as a write starts. A move between two works of one policy is neither an addition nor a removal. */
  expect(written: readonly ManifestEntry[], removed: readonly ManifestEntry[], base: Work | undefined): void {
    for (const { ref } of written) {
      if (this.planner.holders(ref.key).length === 0) this.note(ref, { action: 'add', cause: 'Selected' });
    }
    for (const entry of removed) {
      if (this.planner.selected(entry.ref.key) === undefined) this.note(entry.ref, this.endOf(entry, base));
    }
  }

  /** `final` if no write is under way or due, so that what has not happened will not. */
  reconcile(final: boolean): void {
    for (const [key, entry] of this.expected) {
      const happened = this.planner.holders(key).length > 0 === (entry.action === 'add');
      if (happened) this.context.telemetry.audit(entry);
      if (happened || final) this.expected.delete(key);
    }
  }

  private note(ref: ObjectRef, what: Pick<AuditEntry, 'action' | 'cause' | 'approved'>): void {
    const { group, resource, namespace, name } = ref;
    const { name: policy, generation } = this.context.wanted().policy;
    this.expected.set(ref.key, {
      ...what,
      cluster: this.cluster,
      group,
      resource,
      namespace,
      name,
      policy,
      generation,
    });
  }

  private endOf(entry: ManifestEntry, work: Work | undefined): Pick<AuditEntry, 'action' | 'cause' | 'approved'> {
    const { caches, name } = this.context;
    const { ref, orphan } = entry;
    const state = work && release(caches, work, entry).state;
    if (state === 'takenOver' || state === 'held') return { action: 'transfer', cause: 'SelectedByAnotherPolicy' };
    const policy = caches.policies.items.get(name)?.metadata;
    const approved = policy && storedIn(policy).approved.has({ key: ref.key, cluster: this.cluster });
    return { action: orphan ? 'orphan' : 'remove', cause: this.causeOfEnd(ref), ...(approved && { approved }) };
  }

  private causeOfEnd(ref: ObjectRef): string {
    const { caches } = this.context;
    const { policy, destinations } = this.context.wanted();
    if (policy.source === 'none') return 'PolicyDeleted';
    if (!destinations.has(this.cluster)) {
      return caches.cluster(this.cluster) === 'absent' && !policy.listed ? 'ClusterDeleted' : 'ClusterDeselected';
    }
    const object = caches.object(ref);
    return object === 'absent' || (object !== 'unknown' && object.terminating) ? 'ObjectDeleted' : 'ObjectDeselected';
  }
}
