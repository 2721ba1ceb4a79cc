import type { ManifestEntry } from '../../model/work/work.js';
import type { Telemetry } from '../../runtime/telemetry/telemetry.js';
import type { AddonWork } from './addon-work.js';

/** Logs the objects that one work has added or removed, except those that `others` carry too. */
export function auditEntries(
  telemetry: Telemetry,
  { cluster, addon }: { cluster: string; addon: string },
  cause: 'AddonRequired' | 'AddonNotRequired' | 'AddonChanged',
  entries: readonly ManifestEntry[],
  others: readonly AddonWork[],
): void {
  const carried = new Set(others.flatMap((work) => (work.terminating ? [] : work.entries.map(({ ref }) => ref.key))));
  for (const { ref, orphan } of entries.filter((entry) => !carried.has(entry.ref.key))) {
    const { group, resource, namespace, name } = ref;
    const action = cause === 'AddonRequired' ? 'add' : orphan ? 'orphan' : 'remove';
    telemetry.audit({ action, cause, cluster, group, resource, namespace, name, addon });
  }
}
