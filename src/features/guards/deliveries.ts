import type { Recorded } from '../../cache/deliveries.js';
import type { Delivery } from '../../model/delivery-set.js';
import type { FleetFacts } from '../../model/facts.js';
import type { Census } from '../../model/removal-ledger.js';
import { deliveryKeys, type WakeKey } from '../../model/wake-keys.js';
import { wantedBy } from '../../stages/pack/release.js';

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
