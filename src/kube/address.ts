import { stringify } from 'yaml';
import { inlineClusterFields, readStoredCredentials } from './credentials.js';
import { readKubeconfigs, textField } from './kubeconfig-file.js';

/** A kubeconfig's cluster entry that names no file. */
export type Address = Readonly<Record<string, string | boolean | undefined>> & { readonly server: string };

/** How a kubeconfig reaches its cluster. Nothing of its user is read. */
export async function readAddress(path: string, context: string | undefined, server: string): Promise<Address> {
  const config = await readKubeconfigs([path]);
  const chosen = config.context.get(context || (config.currentContext ?? ''));
  const cluster = config.cluster.get(textField(chosen?.fields ?? {}, 'cluster') ?? '');
  if (cluster === undefined) throw new Error(`Kubeconfig ${path} changed while it was read. Try again.`);
  const { ca } = await readStoredCredentials(cluster, { file: path, fields: {} });
  return { server, ...inlineClusterFields(cluster, ca) };
}

export function kubeconfigText(name: string, cluster: Address, token: string): string {
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  // kubectl reads YAML 1.1, in which a cluster called "no" must be quoted.
  return stringify(kubeconfig, { lineWidth: 0, version: '1.1' });
}

/** What the user should know about an address before the controller depends on it. */
export function warningsAbout(address: Address): string[] {
  const { hostname } = new URL(address.server);
  const local = /^(localhost|127\.[\d.]+|\[::1\]|0\.0\.0\.0)$/.test(hostname) && address['proxy-url'] === undefined;
  return [
    local && `Only a controller on this machine can reach ${address.server}. For any other, give --cluster-server.`,
    address['insecure-skip-tls-verify'] && "As in your kubeconfig, the cluster's certificate will not be checked.",
  ].filter((warning) => typeof warning === 'string');
}
