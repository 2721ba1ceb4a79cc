import type { ObjectRef } from '../../api/identity.js';
import { storedIn } from '../../model/removal-record.js';
import { isWithdrawn } from '../../model/rollout/state.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { AuditEntry } from '../../runtime/telemetry/audit.js';
import type { DesiredWorks } from '../../stages/pack/plan.js';
import { release } from '../../stages/pack/release.js';
import type { TransportDependencies } from './dependencies.js';

type Outcome = Pick<AuditEntry, 'action' | 'cause' | 'approved'>;

/** Logs what has come into one mailbox or left it. It waits for the cache to show that, as a write's reply can be lost. */
export class Auditor {
  private readonly expected = new Map<string, AuditEntry>();

  constructor(
    private readonly deps: TransportDependencies,
    private readonly cluster: string,
  ) {}

  /** Call as a write starts. A move between two works of one policy is neither an addition nor a removal. */
  expect(desired: DesiredWorks, written: ManifestEntry[], removed: ManifestEntry[], base: Work | undefined): void {
    const { name: policy, generation } = desired.policy;
    const { cluster, expected } = this;
    const note = ({ key, group, resource, namespace, name }: ObjectRef, outcome: Outcome): unknown =>
      expected.set(key, { ...outcome, cluster, group, resource, namespace, name, policy, generation });
    for (const { ref, followed } of written) {
      if (!this.isStored(ref.key)) note(ref, { action: 'add', cause: followed ? 'Followed' : 'Selected' });
    }
    for (const entry of removed) {
      if (!desired.selected(entry.ref.key)) note(entry.ref, this.removalOf(desired, entry, base));
    }
  }

  /** `final` if no write is under way or due, so that what has not happened will not. */
  reconcile(final: boolean): void {
    for (const [key, entry] of this.expected) {
      const happened = this.isStored(key) === (entry.action === 'add');
      if (happened) this.deps.telemetry.audit(entry);
      if (happened || final) this.expected.delete(key);
    }
  }

  private isStored(key: string): boolean {
    return this.deps.caches.works.holders(this.deps.name, key, this.cluster).length > 0;
  }

  private removalOf(desired: DesiredWorks, entry: ManifestEntry, work: Work | undefined): Outcome {
    const { caches, name } = this.deps;
    const { ref, orphan } = entry;
    const state = work && release(caches, work, entry).state;
    if (state === 'takenOver' || state === 'wanted') return { action: 'transfer', cause: 'SelectedByAnotherPolicy' };
    const policy = caches.policies.items.get(name)?.metadata;
    const approved = policy && storedIn(policy).approved.has({ key: ref.key, cluster: this.cluster });
    return { action: orphan ? 'orphan' : 'remove', cause: this.causeOf(desired, entry), ...(approved && { approved }) };
  }

  private causeOf({ policy, isDestination }: DesiredWorks, { ref, followed }: ManifestEntry): string {
    const { caches } = this.deps;
    if (policy.source === 'none') return 'PolicyDeleted';
    if (!isDestination) {
      return caches.cluster(this.cluster) === 'absent' && !policy.listed ? 'ClusterDeleted' : 'ClusterDeselected';
    }
    if (isWithdrawn(caches, policy, ref.key, this.cluster)) return 'RolledBack';
    const object = caches.object(ref);
    if (object === 'absent' || (object !== 'unknown' && object.terminating)) return 'ObjectDeleted';
    return followed ? 'NoLongerFollowed' : 'ObjectDeselected';
  }
}
