import type { FleetFacts } from '../../model/facts.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { matchEntry, type Plan } from '../../stages/select/binding-plan.js';
import { isLatest } from '../../verify/cache-freshness.js';
import { Confirmations } from '../../verify/confirmations.js';
import type { PolicyDependencies } from './dependencies.js';

// So many are read by list, and each batch costs a write of the whole Binding.
const BATCH = 5_000;

/** One version of an object, or the name of a cluster. */
type Addition = ObjectInfo | string;

interface Question {
  readonly addition: Addition;
  readonly policy: CompiledPolicy;
  /** For a dependency, the clusters that it is followed to. */
  readonly clusters?: Iterable<string> | undefined;
}

/** Confirms the additions to a Binding that its writer may not take from the caches alone. */
export class AdditionVerifier extends Confirmations<Addition, Question> {
  constructor({ io, verifier }: Pick<PolicyDependencies, 'io' | 'verifier'>, onChange: () => void) {
    super(io, {
      read: (asked) => verifier.confirm((facts) => asked.map((each) => selects(each, facts))),
      onChange,
    });
  }

  /** Takes all that is unconfirmed, and reads one batch of it. Nothing is queued, as the next plan may differ. */
  readBatch(policy: CompiledPolicy, { entries, destinations }: Plan['unconfirmed']): void {
    if (entries.length + destinations.length === 0) return this.recover();
    if (!this.canStart) return;
    // The newest first, so that a fresh change does not wait for a backlog.
    const objects = entries.filter(({ object }) => !this.get(object)).slice(-BATCH);
    // While the others back off, clusters are read only along with an object that is read anyway.
    if (objects.length === 0 && !this.idle) return;
    for (const cluster of destinations) this.revoke(cluster);
    for (const { object, followed } of objects)
      this.ask(object, { addition: object, policy, clusters: followed?.clusters });
    for (const addition of destinations) this.ask(addition, { addition, policy });
    this.reconcile();
  }
}

function selects({ policy, addition, clusters = [] }: Question, facts: FleetFacts): boolean {
  if (!isLatest(policy, facts)) return false;
  if (typeof addition === 'string') return policy.matchCluster(addition, facts) === 'yes';
  const found = facts.object(addition);
  const isCurrent = typeof found !== 'string' && found.resourceVersion === addition.resourceVersion;
  return isCurrent && matchEntry(policy, addition, clusters, facts) === 'yes';
}
