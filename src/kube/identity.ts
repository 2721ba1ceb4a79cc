import { IDENTITY_NAMESPACE, NAMESPACES } from '../api/well-known.js';
import type { KubeClient } from './client.js';

/** What tells one cluster from another, whatever its address: the UID of its `kube-system`. */
export async function identityOf(client: KubeClient): Promise<string> {
  const namespace = await client.get(NAMESPACES, { name: IDENTITY_NAMESPACE }, { metadataOnly: true });
  if (namespace) return namespace.metadata.uid;
  throw new Error(`${client.server} has no ${IDENTITY_NAMESPACE} namespace yet to identify it by.`);
}
