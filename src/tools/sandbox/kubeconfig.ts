import { writeFileSync } from 'node:fs';
import { kubeconfigText } from '../../kube/address.js';

/** What a client needs to reach an API server. `ca` is PEM text. */
export interface Endpoint {
  readonly url: string;
  readonly ca: string;
  readonly token: string;
}

/** Writes a self-contained kubeconfig whose one context is called `name`. */
export function writeKubeconfig(path: string, name: string, { url, ca, token }: Endpoint): void {
  const address = { server: url, 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  writeFileSync(path, kubeconfigText(name, address, token), { mode: 0o600 });
}
