import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Json } from '../support/api.js';
import type { TestCluster } from '../support/servers.js';

/** Does a kubelet's part for a stored Deployment: fills in the variables, and puts its Secret volumes under `dir`. */
export async function launchPlan({ api }: TestCluster, namespace: string, name: string, dir: string) {
  const { spec } = (await api.get(`/apis/apps/v1/namespaces/${namespace}/deployments/${name}`)).spec.template;
  const [container] = spec.containers;
  const secret = async (secretName: string): Promise<Record<string, string>> =>
    (await api.get(`/api/v1/namespaces/${namespace}/secrets/${secretName}`)).data;
  const fields: Record<string, string> = { 'metadata.name': `${name}-pod` };

  const env: Record<string, string> = {};
  for (const { name: variable, value, valueFrom } of container.env) {
    const ref = valueFrom?.secretKeyRef;
    env[variable] = ref ? atob((await secret(ref.name))[ref.key]!) : (value ?? fields[valueFrom.fieldRef.fieldPath]);
  }
  let args: string[] = container.args.map((arg: string) => arg.replace(/\$\((\w+)\)/g, (all, key) => env[key] ?? all));
  for (const { name: volume, mountPath } of container.volumeMounts ?? []) {
    const folder = join(dir, mountPath);
    mkdirSync(folder, { recursive: true });
    if (mountPath === '/tmp') env.TMPDIR = folder;
    const { secretName } = spec.volumes.find((each: Json) => each.name === volume).secret ?? {};
    if (secretName === undefined) continue;
    for (const [key, data] of Object.entries(await secret(secretName))) writeFileSync(join(folder, key), atob(data));
    args = args.map((arg) => arg.replace(mountPath, folder));
  }
  return { spec, container, args, env };
}
