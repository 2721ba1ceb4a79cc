import type { KubeObject, ResourceType } from '../../src/api/object.js';
import { CONFIG_MAPS, NAMESPACES, regularType } from '../../src/api/well-known.js';
import type { Cluster } from './cluster.js';

/** The name of the policy, the namespace and each object in k8s/examples. */
export const APP = 'web';
export const IN_APP = { namespace: APP, name: APP };

export const SERVICES = regularType('', 'v1', 'Service', true);
export const DEPLOYMENTS = regularType('apps', 'v1', 'Deployment', true);
export const APP_TYPES: readonly ResourceType[] = [NAMESPACES, CONFIG_MAPS, DEPLOYMENTS, SERVICES];

export function kindsOn(cluster: Cluster): string[] {
  return APP_TYPES.filter((type) => cluster.find(type, APP)).map(({ kind }) => kind);
}

export function pageOn(cluster: Cluster): string | undefined {
  return (cluster.find(CONFIG_MAPS, APP)?.data as Record<string, string> | undefined)?.['index.html'];
}

export function setPage({ client }: Cluster, page: string): Promise<KubeObject> {
  return client.mergePatch<KubeObject>(CONFIG_MAPS, IN_APP, { data: { 'index.html': page } });
}
