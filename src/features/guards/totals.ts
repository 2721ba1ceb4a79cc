import type { Recorded } from '../../cache/deliveries.js';
import type { Delivery } from '../../model/delivery-set.js';
import type { FleetFacts } from '../../model/facts.js';
import type { DeliveryTotals } from '../../model/removal-record.js';
import { deliveryKeys, type WakeKey } from '../../model/wake-keys.js';
import { wantedBy } from '../../stages/pack/release.js';

/** Counts the deliveries and finds the unwanted ones. `isSelected` skips those that are known to be wanted. */
export function totalsOf(
  facts: FleetFacts,
  deliveries: Iterable<Recorded>,
  isSelected: (delivery: Delivery) => boolean = () => false,
): DeliveryTotals & { wakeOn: WakeKey[] } {
  const unwanted = new Map<string, Delivery>();
  const wakeOn: WakeKey[] = [];
  let total = 0;
  for (const { binding, ref, cluster } of deliveries) {
    const delivery = { key: ref.key, cluster };
    total += 1;
    if (isSelected(delivery)) continue;
    // This includes one that another policy is to take over, since that policy may yet drop it too.
    wakeOn.push(...deliveryKeys(ref, cluster));
    const names = wantedBy(facts, binding, ref, cluster);
    if (names !== 'undecided' && names.length === 0) unwanted.set(`${cluster}/${ref.key}`, delivery);
  }
  return { total, unwanted: [...unwanted.values()], wakeOn };
}
