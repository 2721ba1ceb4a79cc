import { BINDING_FINALIZER, POLICY_FINALIZER } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Binding, BindingPolicy, ReportedStatus } from '../../api/policy.js';
import { BINDINGS, POLICIES } from '../../api/well-known.js';
import type { Workplace } from '../../hub/workplace.js';
import { writeThrough } from '../../cache/write-through.js';
import { Lane } from '../../runtime/task.js';
import { confirm } from '../../verify/confirm.js';
import type { Cache, Cached } from '../../cache/cache.js';
import { isPolicyReference, owningPolicy } from '../../model/policy/binding-spec.js';
import type { Claim } from '../../model/policy/compiled-policy.js';
import { isLive } from '../../model/policy/compile.js';

type Stored = Cached & { metadata: Metadata };

/** The writes to a policy and its Binding other than the Binding's spec: finalizers, deletion and status. */
export class Records {
  readonly policyLane: Lane;
  readonly bindingLane: Lane;
  /** The Binding is to be deleted, and removals are held. */
  holding = false;

  constructor(private readonly at: Workplace) {
    this.policyLane = new Lane(at.io);
    this.bindingLane = new Lane(at.io);
  }

  get policy(): (BindingPolicy & Cached) | undefined {
    return this.at.hub.policies.items.get(this.at.name);
  }

  get binding(): (Binding & Cached) | undefined {
    return this.at.hub.bindings.items.get(this.at.name);
  }

  /** Things go in order: the works, the Binding, the policy. `worksGone` says that the first step is done. */
  advance(claim: Claim, worksGone: boolean): void {
    if (this.bindingLane.free) this.tendBinding(claim, worksGone);
    if (this.policyLane.free && this.at.hub.resolves) this.tendPolicy(claim, worksGone);
  }

  writeStatus(
    of: 'policy' | 'binding',
    stored: Stored,
    status: Partial<Record<keyof ReportedStatus, unknown>>,
    done: () => void,
  ): void {
    const { policies, bindings } = this.at.hub;
    if (of === 'policy') this.patch(policies, this.policyLane, stored, { status }, done);
    else this.patch(bindings, this.bindingLane, stored, { status }, done);
  }

  annotatePolicy(annotations: Record<string, string | null>): void {
    const { policy } = this;
    if (policy) this.patch(this.at.hub.policies, this.policyLane, policy, { metadata: { annotations } });
  }

  private tendBinding(claim: Claim, worksGone: boolean): void {
    const { hub, guard } = this.at;
    const { binding } = this;
    this.holding = false;
    if (binding === undefined) return;
    if (binding.metadata.deletionTimestamp !== undefined) {
      // While its policy lives, a Binding that was deleted by hand is let go at once and written again.
      const done = claim.source === 'none' ? worksGone : claim.source !== 'binding';
      if (hub.transports && done) this.setFinalizer('binding', binding, false);
      else this.letGoWithCrd('binding', binding);
    } else if (claim.source === 'binding') {
      if (hub.transports) this.setFinalizer('binding', binding, true);
    } else if (claim.source === 'none' && claim.guards.orphans && !hub.transports) {
      // Another controller delivers it, and takes away whatever it lets go. So it stays, as if written by hand.
      const ownerReferences = binding.metadata.ownerReferences?.filter((owner) => !isPolicyReference(owner));
      this.patch(hub.bindings, this.bindingLane, binding, { metadata: { ownerReferences } });
    } else if (claim.source === 'none' && hub.resolves) {
      this.holding = guard.reason !== undefined;
      if (guard.permits && worksGone) this.deleteBinding(binding, claim);
    }
  }

  private tendPolicy(claim: Claim, worksGone: boolean): void {
    const { policy, binding } = this;
    if (policy === undefined) return;
    if (policy.metadata.deletionTimestamp === undefined) return this.setFinalizer('policy', policy, true);
    const orphaned = claim.source === 'binding' && isLive(binding);
    const cleared = claim.source === 'none' && binding === undefined && worksGone && this.bindingLane.free;
    if (!policy.metadata.finalizers?.includes(POLICY_FINALIZER)) return;
    if (!orphaned && !cleared) return this.letGoWithCrd('policy', policy);
    this.policyLane.run(
      this.at.hub.wdsReader.get<Binding>(BINDINGS, { name: this.at.name }, { metadataOnly: true }),
      (found) => {
        if (found && owningPolicy(found.metadata)) this.policyLane.backOff();
        else this.setFinalizer('policy', policy, false);
      },
    );
  }

  /**
   * Nothing is removed for an object that goes with its CRD, so its finalizer would keep the CRD from ever finishing.
   * Another transport knows no hold, and would remove everything once the Binding went, so with one it must stay.
   */
  private letGoWithCrd(of: 'policy' | 'binding', stored: Stored): void {
    const { ownCrds, transports } = this.at.hub;
    const [type, lane] = of === 'policy' ? [POLICIES, this.policyLane] : [BINDINGS, this.bindingLane];
    const finalizer = of === 'policy' ? POLICY_FINALIZER : BINDING_FINALIZER;
    if (!transports || !ownCrds.seemsLost(type) || !stored.metadata.finalizers?.includes(finalizer)) return;
    lane.run(ownCrds.read(type), (state) => {
      if (state === 'lost') this.setFinalizer(of, stored, false);
    });
  }

  private deleteBinding(binding: Binding & Cached, claim: Claim): void {
    const { hub, guard, io, name } = this.at;
    const { uid, resourceVersion } = binding.metadata;
    const deleteIfOrphan = async (): Promise<string | undefined | true> => {
      const { result, error } = await confirm(hub, (facts) => facts.claim(name));
      if (result === 'unknown' || result.version !== claim.version || !guard.permits) return error;
      await writeThrough(hub.bindings, { name }, binding, hub.wds.delete(BINDINGS, { name }, { uid, resourceVersion }));
      return true;
    };
    this.bindingLane.run(deleteIfOrphan(), (outcome) => {
      if (outcome === true) io.note('Deleted the Binding, as its policy is confirmed to be gone or going');
      else this.bindingLane.backOff(outcome);
    });
  }

  private setFinalizer(of: 'policy' | 'binding', stored: Stored, held: boolean): void {
    const finalizer = of === 'policy' ? POLICY_FINALIZER : BINDING_FINALIZER;
    const present = stored.metadata.finalizers ?? [];
    if (present.includes(finalizer) === held) return;
    const finalizers = held ? [...present, finalizer] : present.filter((each) => each !== finalizer);
    const { policies, bindings } = this.at.hub;
    if (of === 'policy') this.patch(policies, this.policyLane, stored, { metadata: { finalizers } });
    else this.patch(bindings, this.bindingLane, stored, { metadata: { finalizers } });
  }

  private patch<T extends Stored>(
    cache: Cache<T>,
    lane: Lane,
    stored: Stored,
    patch: { metadata?: object; status?: object },
    done?: () => void,
  ): void {
    const { client, type } = cache.source;
    const { name, uid, resourceVersion } = stored.metadata;
    const body = { ...patch, metadata: { ...patch.metadata, uid, resourceVersion } };
    const sent = client.mergePatch(type, { name }, body, patch.status && 'status');
    lane.run(writeThrough(cache, { name }, stored as T, sent), (written) => {
      // The server pruned or undid it. Trying again at once would spin.
      if (written?.metadata.resourceVersion === resourceVersion && isLive(written)) lane.backOff();
      else done?.();
    });
  }
}
