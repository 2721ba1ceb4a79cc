import type { KubeObject } from '../../api/object.js';
import type { KubeClient } from '../../kube/client.js';
import { groupKind } from '../../model/object-id.js';
import { podSelectorOf } from '../../model/pod-selector.js';
import { valueAt } from '../../util/field-path.js';

const PODS = { group: '', version: 'v1', resource: 'pods' };
const REPLICA_SETS = { group: 'apps', version: 'v1', resource: 'replicasets' };
const REVISION = 'deployment.kubernetes.io/revision';
const MOST_PODS = 500;
const WORKLOADS = new Set([
  ...['apps/Deployment', 'apps/StatefulSet', 'apps/DaemonSet', 'apps/ReplicaSet', 'batch/Job'],
  ...['/ReplicationController', '/Pod'],
]);

export function runsPods(object: KubeObject): boolean {
  return WORKLOADS.has(groupKind(object));
}

/** Until its controller has seen the present template, nothing tells that template's Pods from the earlier ones. */
export function hasCurrentPods(live: KubeObject): boolean {
  if (live.kind === 'Pod') return !['Succeeded', 'Failed'].includes(valueAt(live, ['status', 'phase']) as string);
  if (groupKind(live) === 'batch/Job') return Number(valueAt(live, ['status', 'active'])) > 0;
  const isObserved = valueAt(live, ['status', 'observedGeneration']) === live.metadata.generation;
  return runsPods(live) && isObserved && valueAt(live, ['spec', 'paused']) !== true;
}

/** Up to 500 Pods of the workload's present template. Those of a bad release must not fail the one that mends it. */
export async function readCurrentPods(client: KubeClient, live: KubeObject): Promise<KubeObject[]> {
  if (live.kind === 'Pod') return [live];
  const source = await sourceOf(client, live);
  if (source === undefined) return [];
  const labelSelector = [podSelectorOf(live), ...source.labels].filter(Boolean).join();
  const fieldSelector = 'status.phase!=Succeeded,status.phase!=Failed';
  const pods: KubeObject[] = [];
  for await (const { items } of client.list(PODS, {
    namespace: live.metadata.namespace,
    labelSelector,
    fieldSelector,
  })) {
    pods.push(...items);
    if (pods.length >= MOST_PODS) break;
  }
  return pods.slice(0, MOST_PODS).filter((pod) => isOwnedBy(pod, source.owner));
}

/** The owner of those Pods, and the labels by which its controller marks their template. */
async function sourceOf(
  client: KubeClient,
  live: KubeObject,
): Promise<{ owner: KubeObject; labels: string[] } | undefined> {
  const { namespace, annotations } = live.metadata;
  const marked = (
    owner: KubeObject,
    label: string,
    value: unknown,
  ): { owner: KubeObject; labels: string[] } | undefined =>
    typeof value === 'string' ? { owner, labels: [`${label}=${value}`] } : undefined;
  if (live.kind === 'StatefulSet')
    return marked(live, 'controller-revision-hash', valueAt(live, ['status', 'updateRevision']));
  if (live.kind === 'DaemonSet')
    return marked(live, 'pod-template-generation', annotations?.['deprecated.daemonset.template.generation']);
  if (live.kind === 'ReplicationController') {
    const selector = Object.entries(valueAt(live, ['spec', 'selector']) ?? {});
    return { owner: live, labels: selector.map((label) => label.join('=')) };
  }
  if (live.kind !== 'Deployment') return { owner: live, labels: [] };
  const options = { namespace, labelSelector: podSelectorOf(live), metadataOnly: true };
  const revisionOf = ({ metadata }: KubeObject): number => Number(metadata.annotations?.[REVISION] ?? 0);
  let newest: KubeObject | undefined;
  for await (const each of client.listItems(REPLICA_SETS, options)) {
    if (isOwnedBy(each, live) && (newest === undefined || revisionOf(each) > revisionOf(newest))) newest = each;
  }
  // With `Recreate`, or past a quota, the newest ReplicaSet may still be that of the earlier template.
  if (newest === undefined || !(Number(valueAt(live, ['status', 'updatedReplicas'])) > 0)) return undefined;
  return marked(newest, 'pod-template-hash', newest.metadata.labels?.['pod-template-hash']);
}

function isOwnedBy({ metadata }: KubeObject, owner: KubeObject): boolean {
  return metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}
