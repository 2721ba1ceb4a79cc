import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll } from 'vitest';
import { writeKubeconfig, type ApiServer } from '../../src/tools/sandbox/api-server.js';
import { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { Api } from './api.js';
import { SharedServer } from './shared-servers.js';

export interface TestCluster {
  /** The file's own, for its folder and its Redis. A shared server is not on this sandbox's etcd. */
  sandbox: Sandbox;
  server: ApiServer;
  /** An administrator's client. */
  api: Api;
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
}

export interface ClusterOptions {
  /** For a test that stops the server or restores its etcd: the server is started for this file, and never shared. */
  exclusive?: boolean;
  /** More flags for kube-apiserver. They imply `exclusive`. */
  flags?: string[];
  /** Also runs kube-controller-manager with these, such as `garbagecollector` and `namespace`. */
  controllers?: string[];
}

/** One API server for the enclosing file or `describe`. The result's fields are set once `beforeAll` has run. */
export function useCluster(options: ClusterOptions = {}): TestCluster {
  return useClusters({ hub: options }).hub;
}

/** Like `useCluster`, for several clusters: `const { wds, its } = useClusters({ wds: {}, its: {} })`. */
export function useClusters<Name extends string>(wanted: Record<Name, ClusterOptions>): Record<Name, TestCluster> {
  const names = Object.keys(wanted) as Name[];
  const clusters = Object.fromEntries(names.map((name) => [name, {}])) as Record<Name, TestCluster>;
  const borrowed: SharedServer[] = [];
  let sandbox: Sandbox | undefined;
  let hasFailed = false;

  async function provide(home: Sandbox, name: Name): Promise<TestCluster> {
    const { exclusive, flags, controllers } = wanted[name];
    const shared = exclusive || flags ? undefined : await SharedServer.borrow();
    if (!shared) return startCluster(home, name, wanted[name]);
    borrowed.push(shared);
    const { server } = shared;
    if (controllers) await home.startControllerManager(server, controllers);
    mkdirSync(join(home.dir, name));
    const kubeconfig = join(home.dir, name, 'kubeconfig');
    writeKubeconfig(kubeconfig, name, server);
    return { sandbox: home, server, api: new Api(server), kubeconfig };
  }

  beforeAll(async () => {
    const home = (sandbox = await Sandbox.start());
    await Promise.all(names.map(async (name) => Object.assign(clusters[name], await provide(home, name))));
  });
  afterEach(({ task }) => void (hasFailed ||= task.result?.state === 'fail'));
  afterAll(async () => {
    await sandbox?.close();
    for (const name of names) clusters[name].api?.close();
    // A test that failed may have left a controller running, which would write into the next file's tests.
    if (hasFailed) await Promise.all(borrowed.map((shared) => shared.discard()));
    else for (const shared of borrowed) shared.giveBack();
  });
  return clusters;
}

/** Adds a cluster to a sandbox, and stops when the sandbox is closed. */
export async function startCluster(sandbox: Sandbox, name: string, options: ClusterOptions = {}): Promise<TestCluster> {
  const server = await sandbox.startApiServer(name, options.flags);
  if (options.controllers) await sandbox.startControllerManager(server, options.controllers);
  return { sandbox, server, api: new Api(server), kubeconfig: server.kubeconfig };
}
