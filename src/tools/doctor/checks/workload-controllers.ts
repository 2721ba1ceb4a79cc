import { typeKey } from '../../../api/identity.js';
import type { Metadata, ResourceType } from '../../../api/object.js';
import { IDENTITY_NAMESPACE, NODES, PODS, regularType, SERVICE_ACCOUNTS } from '../../../api/well-known.js';
import type { KubeClient } from '../../../kube/client.js';
import { show } from '../../../model/object-id.js';
import { someOf } from '../../../util/text.js';
import type { Check, Finding } from '../check.js';

const WORKLOADS = [
  ...['Deployment', 'ReplicaSet', 'StatefulSet', 'DaemonSet'].map((kind) => regularType('apps', 'v1', kind, true)),
  ...['Job', 'CronJob'].map((kind) => regularType('batch', 'v1', kind, true)),
];
// A controller manager that gives each controller an account names them so. Its Lease proves nothing: a hub needs one too.
const CONTROLLER_ACCOUNT = /^(?:deployment|replicaset|statefulset|daemon-set|job|cronjob)-controller$/;

/** How an object shows that workloads run where it is stored, if it does. */
export function signOfWorkloads(kind: string, metadata: Metadata): string | undefined {
  const object = show({ ...metadata, kind });
  if (kind === NODES.kind) return `it has ${object}`;
  if (kind === SERVICE_ACCOUNTS.kind) return CONTROLLER_ACCOUNT.test(metadata.name) ? `it has ${object}` : undefined;
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (owner && WORKLOADS.some((type) => type.kind === owner.kind && owner.apiVersion.startsWith(`${type.group}/`))) {
    return `${object} was made for ${owner.kind} ${owner.name}`;
  }
  // The garbage collector writes under this name too, but never a status.
  const isReconciled = metadata.managedFields?.some(
    ({ manager, subresource }) => manager === 'kube-controller-manager' && subresource === 'status',
  );
  return isReconciled ? `kube-controller-manager wrote the status of ${object}` : undefined;
}

export const workloadControllers: Check = async ({ wds }, results) => {
  const signs = await Promise.all(
    [...WORKLOADS, PODS, NODES, SERVICE_ACCOUNTS].map((type) =>
      results.attempt(typeKey(type), () => firstSign(wds, type)),
    ),
  );
  const found = signs.filter((sign) => sign !== undefined);
  if (found.length > 0) results.add([findingFor(wds.server, found)]);
  return "the hub's workloads, Nodes and controllers' accounts";
};

async function firstSign(wds: KubeClient, type: ResourceType): Promise<string | undefined> {
  const namespace = type === SERVICE_ACCOUNTS ? IDENTITY_NAMESPACE : undefined;
  for await (const { metadata } of wds.listItems(type, { namespace, metadataOnly: true })) {
    const sign = signOfWorkloads(type.kind, metadata);
    if (sign !== undefined) return sign;
  }
  return undefined;
}

function findingFor(server: string, signs: readonly string[]): Finding {
  return {
    object: `Hub ${server}`,
    cause: `It runs workload controllers, so every workload that you apply for the members also runs on the hub: ${someOf(signs)}.`,
    fix:
      'Use a dedicated hub: install the chart with --set hub.enabled=true, or run "bindery hub up". ' +
      'If the workloads are meant to run here too, give --skip=workload-controllers.',
  };
}
