import { afterAll, beforeAll } from 'vitest';
import type { ApiServer } from '../../src/tools/sandbox/api-server.js';
import { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { Api } from './api.js';

export interface TestCluster {
  sandbox: Sandbox;
  server: ApiServer;
  /** An administrator's client. */
  api: Api;
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
}

export interface ClusterOptions {
  /** More flags for kube-apiserver. */
  flags?: string[];
  /** Also runs kube-controller-manager with these, such as `garbagecollector` and `namespace`. */
  controllers?: string[];
}

/** One API server for the enclosing file or `describe`. The result's fields are set once `beforeAll` has run. */
export function useCluster(options: ClusterOptions = {}): TestCluster {
  return useClusters({ hub: options }).hub;
}

/** Like `useCluster`, for several clusters on one etcd: `const { wds, its } = useClusters({ wds: {}, its: {} })`. */
export function useClusters<Name extends string>(wanted: Record<Name, ClusterOptions>): Record<Name, TestCluster> {
  const names = Object.keys(wanted) as Name[];
  const clusters = Object.fromEntries(names.map((name) => [name, {}])) as Record<Name, TestCluster>;
  let sandbox: Sandbox | undefined;

  beforeAll(async () => {
    const started = (sandbox = await Sandbox.start());
    await Promise.all(
      names.map(async (name) => Object.assign(clusters[name], await startCluster(started, name, wanted[name]))),
    );
  });
  afterAll(() => sandbox?.close());
  return clusters;
}

/** Adds a cluster to a sandbox, and stops when the sandbox is closed. */
export async function startCluster(sandbox: Sandbox, name: string, options: ClusterOptions = {}): Promise<TestCluster> {
  const server = await sandbox.startApiServer(name, options.flags);
  if (options.controllers) await sandbox.startControllerManager(server, options.controllers);
  return { sandbox, server, api: new Api(server), kubeconfig: server.kubeconfig };
}
