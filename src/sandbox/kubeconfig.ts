import { writeFileSync } from 'node:fs';
import { stringify } from 'yaml';

/** What a client needs to reach an API server. `ca` is PEM text. */
export interface Endpoint {
  readonly url: string;
  readonly ca: string;
  readonly token: string;
}

/** Writes a self-contained kubeconfig whose one context is called `name`. */
export function writeKubeconfig(path: string, name: string, { url, ca, token }: Endpoint): void {
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: url, 'certificate-authority-data': Buffer.from(ca).toString('base64') } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  writeFileSync(path, stringify(kubeconfig, { lineWidth: 0 }), { mode: 0o600 });
}
