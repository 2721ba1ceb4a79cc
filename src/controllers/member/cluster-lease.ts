import { regularType } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';

const LEASES = regularType('coordination.k8s.io', 'v1', 'Lease', true);
const NAME = 'managed-cluster-lease';

/** The reason with which OCM's hub marks a cluster's availability unknown, after five missed renewals. */
export const LEASE_LAPSED = 'ManagedClusterLeaseUpdateStopped';
export const DEFAULT_LEASE_SECONDS = 60;

/**
 * Renews the Lease that OCM's hub controllers make for a cluster, as the cluster's agent would. Resolves to whether
 * there is one: a hub without those controllers has none, and nothing is written to it.
 */
export async function renewLease(its: KubeClient, cluster: string, periodMs: number): Promise<boolean> {
  const address = { namespace: cluster, name: NAME };
  const lease = await its.get<{ metadata: { resourceVersion: string }; spec?: { renewTime?: string } }>(
    LEASES,
    address,
  );
  if (lease === undefined) return false;
  if (Date.now() - Date.parse(lease.spec?.renewTime ?? '') < periodMs / 2) return true;
  // The server insists on microseconds.
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  const metadata = { resourceVersion: lease.metadata.resourceVersion };
  await its.mergePatch(LEASES, address, { metadata, spec: { renewTime } });
  return true;
}
