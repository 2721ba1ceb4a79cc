import type { Rollup } from '../api/policy.js';
import { describeRemoval, stillRemoving, type MailboxCaches } from './terminating-works.js';

export type ClusterState = keyof Rollup;

/** How one of a policy's destinations stands, by its works and its ManagedCluster. */
export function clusterState(
  caches: MailboxCaches,
  policyName: string,
  cluster: string,
  selectsObjects: boolean,
): { state: ClusterState; message?: string } {
  const record = caches.cluster(cluster);
  if (typeof record !== 'string' && record.unreachable !== undefined) {
    return { state: 'unreachable', message: record.unreachable };
  }
  const works = caches.works.inMailbox(policyName, cluster);
  const removing = stillRemoving(caches, policyName, cluster);
  const [failure] = [...works, ...removing].flatMap((work) => work.failures).sort();
  if (failure !== undefined) return { state: 'failing', message: failure };
  if (removing[0]) return { state: 'pending', message: describeRemoval(caches, removing[0]) };
  if (works.length === 0 && selectsObjects) return { state: 'pending', message: 'no ManifestWork is written yet' };
  const waiting = works.find((work) => work.applied !== 'all');
  if (waiting) return { state: 'pending', message: `ManifestWork ${waiting.name} is not reported as applied yet` };
  return { state: 'upToDate' };
}

export function rollupOf(states: Iterable<ClusterState>): Rollup {
  const rollup = { upToDate: 0, pending: 0, failing: 0, unreachable: 0 };
  for (const state of states) rollup[state] += 1;
  return rollup;
}

export function describeRollup({ upToDate, pending, failing, unreachable }: Rollup): string {
  return `${upToDate} up to date, ${pending} pending, ${failing} failing, ${unreachable} unreachable`;
}
