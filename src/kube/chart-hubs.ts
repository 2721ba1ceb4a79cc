import type { Metadata } from '../api/object.js';
import { SERVICES } from '../api/well-known.js';
import type { KubeClient } from './client.js';

const labelSelector = 'app.kubernetes.io/name=bindery,app.kubernetes.io/component=hub';

/** The Service in front of a hub that the chart runs. */
export interface HubService {
  readonly metadata: Metadata & { readonly namespace: string };
  readonly status?: { readonly loadBalancer?: { readonly ingress?: readonly { ip?: string; hostname?: string }[] } };
}

/** The hubs that the chart runs on a cluster, in one namespace or else in all. */
export async function listChartHubs(cluster: KubeClient, namespace?: string): Promise<HubService[]> {
  const found: HubService[] = [];
  for await (const service of cluster.listItems<HubService>(SERVICES, { labelSelector, namespace })) {
    found.push(service);
  }
  return found;
}
