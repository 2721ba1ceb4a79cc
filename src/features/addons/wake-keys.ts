import { wakeKey, type WakeKey } from '../../model/wake-keys.js';
import type { CoreCaches } from './addons.js';

export const addonKey = {
  /** What some policy needs of the add-ons, on any member. */
  needs: 'add-on needs',
  /** The spec or the status of any ControllerRegistration. */
  registrations: 'add-on registrations',
  /** The labels or the presence of any cluster, which decide whether a workload that leaves is moving or being deleted. */
  clusters: 'add-on clusters',
  /** Any ControllerInstallation that this policy needs. */
  user: (policy: string): WakeKey => `add-ons of ${policy}`,
} as const;

/** What decides how a member's add-ons stand. Their installations and works are announced under its mailbox. */
export function memberKeys(cluster: string): WakeKey[] {
  return [addonKey.needs, wakeKey.mailbox(cluster), wakeKey.cluster(cluster), wakeKey.lists];
}

/** What also decides which goes first, an add-on or a workload: where each policy there goes, and what it has approved. */
export function orderKeys({ works }: CoreCaches, cluster: string): WakeKey[] {
  return [addonKey.clusters, ...works.inCluster(cluster).map(({ binding }) => wakeKey.policy(binding))];
}
