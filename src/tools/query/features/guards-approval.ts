import { refOfKey } from '../../../api/identity.js';
import { MAX_REMOVALS } from '../../../api/marks.js';
import type { Metadata } from '../../../api/object.js';
import { POLICIES } from '../../../api/well-known.js';
import { deliveriesOf } from '../../../cache/deliveries.js';
import { replacementsOf, totalsOf } from '../../../features/guards/removal-limiter.js';
import type { KubeClient } from '../../../kube/client.js';
import { isConflict } from '../../../kube/errors.js';
import { DeliverySet } from '../../../model/delivery-set.js';
import { matchDelivery } from '../../../model/policy/compiled-policy.js';
import { approving, storedIn } from '../../../model/removal-record.js';
import { entryIn } from '../../../model/work/packing.js';
import { quote } from '../../../util/text.js';
import type { Observer } from '../observer.js';
import { effectOf, isKeptOn, type Removal } from '../removal.js';
import { cachesFor, gapsIn } from '../views.js';

const ATTEMPTS = 5;

/** The removals that wait for a user's approval. */
interface Approval {
  readonly policy: Metadata;
  readonly set: DeliverySet;
  readonly removals: readonly Removal[];
  /** How many more do not fit in one approval. */
  readonly remaining: number;
}

export async function readApproval(observer: Observer, name: string): Promise<Approval> {
  const { caches } = observer;
  const policy = caches.policies.items.get(name)?.metadata;
  if (policy === undefined) throw new Error(`There is no BindingPolicy ${quote(name)}; "kubectl get bp" lists them.`);
  const { limit, suspended } = caches.policy(name).guards;
  if (limit === undefined) {
    throw new Error(
      `Policy ${name} is not annotated ${MAX_REMOVALS}, so there is nothing to approve. ` +
        'If "bindery status" shows RemovalsHeld, that message says how to end the hold.',
    );
  }
  if (suspended) throw new Error(`Policy ${name} is suspended, so nothing is removed. Resume it first.`);
  await Promise.all([observer.load(caches.bindings), observer.loadOptional(caches.works)]);
  await observer.loadFor([...caches.policyIndex.index.all()]);
  // Only its PolicyState says what a rollback takes away.
  const states = caches.policyIndex.staged.has(name) ? caches.rollouts.states : undefined;
  if (states) await observer.loadOptional(states);
  const needed = [...cachesFor(caches, caches.policy(name)), caches.works, caches.bindings];
  const [gap] = gapsIn(caches, states ? [...needed, states] : needed);
  if (gap !== undefined) throw new Error(`Cannot tell what is held: ${gap}`);
  const ownWorks = [...caches.works.clustersOf(name)].some((cluster) =>
    caches.works.inMailbox(name, cluster).some((work) => work.hub !== undefined),
  );
  const { unwanted } = totalsOf(caches, deliveriesOf(caches, name, ownWorks ? 'works' : 'binding'));
  const replaced = replacementsOf(caches, name).filter(
    ({ key, cluster }) => matchDelivery(caches.policy(name), refOfKey(key), cluster, caches) === 'yes',
  );
  const held = [...unwanted, ...replaced].filter((delivery) => !storedIn(policy).record.granted.has(delivery));
  const set = DeliverySet.of(held);
  const removals = held
    .filter((delivery) => set.has(delivery))
    .sort((a, b) => (`${a.cluster} ${a.key}` < `${b.cluster} ${b.key}` ? -1 : 1))
    .map(({ key, cluster }) => {
      const ref = refOfKey(key);
      const works = caches.works.carriers(key, cluster).filter((work) => work.binding === name);
      const entries = works.flatMap((work) => entryIn(work, key) ?? []);
      const kept =
        entries.some(({ orphan, manifest }) => orphan || manifest.markedToKeep) || isKeptOn(caches, name, ref, cluster);
      const { group, resource, namespace } = ref;
      return { cluster, group, resource, namespace, name: ref.name, ...effectOf(ref, kept) };
    });
  return { policy, set, removals, remaining: held.length - removals.length };
}

/** The set names each removal, so one that has come up since the user saw the list is not released with it. */
export async function release(wds: KubeClient, { policy: { name, uid }, set }: Approval): Promise<void> {
  for (let attempt = 1; ; attempt += 1) {
    const present = (await wds.get(POLICIES, { name }, { metadataOnly: true }))?.metadata;
    if (present?.uid !== uid) throw new Error(`Policy ${name} has been deleted meanwhile; nothing is released.`);
    const metadata = { resourceVersion: present.resourceVersion, annotations: approving(present, set) };
    try {
      return void (await wds.mergePatch(POLICIES, { name }, { metadata }));
    } catch (error) {
      if (!isConflict(error) || attempt === ATTEMPTS) throw error;
    }
  }
}
