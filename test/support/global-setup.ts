import { delimiter, dirname } from 'node:path';
import { ensureBinaries } from '../../src/tools/sandbox/binaries.js';

/** Installs before any worker starts, so that no test pays for it. */
export default async function setup() {
  const { helm, kubectl } = await ensureBinaries(['etcd', 'kube-apiserver', 'kubectl', 'helm']);
  // The controller and the manual's examples look for these on PATH, as they do for a user.
  process.env.PATH = [process.env.PATH, dirname(helm), dirname(kubectl)].join(delimiter);
}
