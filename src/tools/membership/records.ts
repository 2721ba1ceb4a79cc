import { DELIVERY, MEMBER_UID } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import { CLUSTERS, SECRETS, SYSTEM_NAMESPACE } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { clusterOfSecret, credentialsOf, secretOf, type Credentials } from '../../kube/member-secret.js';
import { listMetadata, unlessMissing } from '../../kube/requests.js';

/** What the ITS holds under one name. A join or a leave that was cut short leaves only the Secret. */
export interface Records {
  readonly cluster: Metadata | undefined;
  readonly credentials: Credentials | undefined;
  readonly memberUid: string | undefined;
  readonly pulls: boolean;
}

export async function readRecords(its: KubeClient, name: string): Promise<Records> {
  const cluster = (await unlessMissing(its.get(CLUSTERS, { name }, { metadataOnly: true })))?.metadata;
  const secret = await its.get(SECRETS, secretOf(name));
  const credentials = secret && credentialsOf(secret);
  return {
    cluster,
    credentials,
    memberUid: cluster?.annotations?.[MEMBER_UID] ?? credentials?.memberUid,
    pulls: cluster !== undefined && cluster.annotations?.[DELIVERY] !== 'direct',
  };
}

/** Any other name under which the cluster has joined. */
export async function findAlias(its: KubeClient, name: string, memberUid: string): Promise<string | undefined> {
  const namesOf = (all: Metadata[]): string[] =>
    all.filter(({ annotations }) => annotations?.[MEMBER_UID] === memberUid).map((each) => each.name);
  const clusters = namesOf(await listMetadata(its, CLUSTERS));
  const secrets = namesOf(await listMetadata(its, SECRETS, { namespace: SYSTEM_NAMESPACE }));
  return [...clusters, ...secrets.flatMap((secret) => clusterOfSecret(secret) ?? [])].find((each) => each !== name);
}
