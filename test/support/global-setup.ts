import { ensureBinaries } from '../../src/sandbox/binaries.js';

/** Installs before any worker starts, so that no test pays for it. */
export default async function setup() {
  await ensureBinaries(['etcd', 'kube-apiserver', 'kubectl', 'helm']);
}
