import type { FleetFacts } from '../../model/facts.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Io } from '../../runtime/behaviour.js';
import type { Plan } from '../../stages/select/binding-plan.js';
import { isLatest } from '../../verify/cache-freshness.js';
import { Confirmations } from '../../verify/confirmations.js';
import type { Verifier } from '../../verify/verifier.js';

const BATCH = 256;

/** One version of an object, or the name of a cluster. */
type Addition = ObjectInfo | string;

/** Confirms the additions to a Binding that its writer may not take from the caches alone. */
export class BindingApprovals {
  private readonly confirmations: Confirmations<Addition, { addition: Addition; policy: CompiledPolicy }>;

  constructor({ io, verifier }: { io: Io; verifier: Pick<Verifier, 'confirm'> }, onChange: () => void) {
    this.confirmations = new Confirmations(io, {
      read: (asked) =>
        verifier.confirm((facts) => asked.map(({ addition, policy }) => selects(policy, addition, facts))),
      onChange,
    });
  }

  get error(): string | undefined {
    return this.confirmations.error;
  }

  has(addition: Addition): boolean {
    return this.confirmations.isConfirmed(addition);
  }

  revoke(): void {
    this.confirmations.revokeAll();
  }

  /** Takes all that is unconfirmed, and reads one batch of it. Nothing is queued, as the next plan may differ. */
  ask(policy: CompiledPolicy, { entries, destinations }: Plan['unconfirmed']): void {
    const { confirmations } = this;
    if (entries.length + destinations.length === 0) return confirmations.recover();
    if (!confirmations.canStart) return;
    // The newest first, so that a fresh change does not wait for a backlog.
    const objects = entries
      .map(({ object }) => object)
      .filter((object) => !confirmations.get(object))
      .slice(-BATCH);
    // While the others back off, clusters are read only along with an object that is read anyway.
    if (objects.length === 0 && !confirmations.idle) return;
    for (const cluster of destinations) confirmations.revoke(cluster);
    for (const addition of [...objects, ...destinations]) confirmations.ask(addition, { addition, policy });
    confirmations.reconcile();
  }
}

function selects(policy: CompiledPolicy, addition: Addition, facts: FleetFacts): boolean {
  if (!isLatest(policy, facts)) return false;
  if (typeof addition === 'string') return policy.matchCluster(addition, facts) === 'yes';
  const found = facts.object(addition);
  const isCurrent = typeof found !== 'string' && found.resourceVersion === addition.resourceVersion;
  return isCurrent && policy.matchObject(addition, facts).verdict === 'yes';
}
