import type { ObjectRef } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Delivery } from '../../model/delivery-set.js';
import type { FleetFacts } from '../../model/facts.js';
import { contentsOf, refOfEntry } from '../../model/policy/binding-spec.js';
import type { Census } from '../../model/removal-ledger.js';
import { deliveryKeys, type WakeKey } from '../../model/wake-keys.js';
import type { Work } from '../../model/work/work.js';
import { wantedBy } from '../../stages/pack/release.js';

export interface Recorded {
  readonly binding: string;
  readonly ref: ObjectRef;
  readonly cluster: string;
  /** The UID of the work or Binding that records it. */
  readonly holder: string;
  /** When its holder was created. */
  readonly since: string | undefined;
  /** The identity of the hub that wrote its work. */
  readonly hub?: string | undefined;
}

export function* deliveriesIn(work: Work): Generator<Recorded> {
  const { binding, cluster, metadata } = work;
  const { uid: holder, creationTimestamp: since } = metadata;
  for (const { ref } of work.entries) yield { binding, ref, cluster, holder, since, hub: work.hub };
}

/** What one name has delivered: by its works or, where another controller writes those, by its Binding. */
export function* deliveriesOf(
  caches: CacheReader<'works' | 'bindings' | 'delivers'>,
  binding: string,
  by: 'works' | 'binding' = caches.delivers ? 'works' : 'binding',
): Generator<Recorded> {
  if (by === 'works') {
    for (const cluster of [...caches.works.clustersOf(binding)]) {
      for (const work of caches.works.inMailbox(binding, cluster)) yield* deliveriesIn(work);
    }
    return;
  }
  const stored = caches.bindings.items.get(binding);
  const { uid: holder = '', creationTimestamp: since } = stored?.metadata ?? {};
  const { entries, destinations } = contentsOf(stored?.spec);
  for (const ref of [...entries.values()].map(refOfEntry)) {
    for (const cluster of destinations) yield { binding, ref, cluster, holder, since };
  }
}

/** `isSelected` spares the judging of what is known to be wanted. `unsure` if any could not be judged. */
export function censusOf(
  facts: FleetFacts,
  deliveries: Iterable<Recorded>,
  isSelected: (delivery: Delivery) => boolean = () => false,
): Census & { unsure: boolean; wakeOn: WakeKey[] } {
  const unwanted = new Map<string, Delivery>();
  const wakeOn: WakeKey[] = [];
  let total = 0;
  let unsure = false;
  for (const { binding, ref, cluster } of deliveries) {
    const delivery = { key: ref.key, cluster };
    total += 1;
    if (isSelected(delivery)) continue;
    wakeOn.push(...deliveryKeys(ref, cluster));
    const names = wantedBy(facts, binding, ref, cluster);
    // One that another policy is to take over may yet be dropped by that policy too.
    if (names === 'undecided' || names.length > 0) unsure = true;
    else unwanted.set(`${cluster}/${ref.key}`, delivery);
  }
  return { total, unwanted: [...unwanted.values()], unsure, wakeOn };
}
