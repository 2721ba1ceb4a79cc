// What a real API server makes of aggregated statuses and of collectors' results.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { aggregate } from '../../../../src/features/status/aggregate.js';
import { findBinary } from '../../../../src/tools/sandbox/binaries.js';
import type { Json } from '../../../support/api.js';
import { useCluster } from '../../../support/servers.js';

export const hub = useCluster();
export const at = (day: number) => `2024-01-0${day}T00:00:00Z`;
export const is = (type: string, status = 'True') => ({
  type,
  status,
  reason: 'Because',
  message: '',
  lastTransitionTime: at(1),
});
export const labels = { app: 'a' };
export const podSpec = { containers: [{ name: 'a', image: 'a' }] };
export const workload = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } };
export const jobSpec = { template: { spec: { ...podSpec, restartPolicy: 'Never' } } };
export let created = 0;
export const nextNumber = () => created++;

export async function kubectl(...args: string[]) {
  const flags = [`--kubeconfig=${hub.kubeconfig}`, `--cache-dir=${hub.sandbox.dir}/kubectl`];
  return (await promisify(execFile)(findBinary('kubectl')!, [...flags, ...args])).stdout;
}

/** Makes an object, and gives a function that writes the aggregate of some members' statuses to it. */
export async function hubObject(apiVersion: string, kind: string, spec: Json) {
  const plural = kind === 'Ingress' ? 'ingresses' : `${kind.toLowerCase()}s`;
  const path = `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}/namespaces/default/${plural}`;
  const name = `o${nextNumber()}`;
  let object = await hub.api.create(path, { apiVersion, kind, metadata: { name }, spec });
  return async (...statuses: Json[]) => {
    object = await hub.api.replace(`${path}/${name}/status`, { ...object, status: aggregate(object, statuses) });
    return object.status;
  };
}
