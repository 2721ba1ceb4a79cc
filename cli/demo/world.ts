import { EventEmitter } from 'node:events';
import { readFile } from 'node:fs/promises';
import { parseAllDocuments } from 'yaml';
import type { KubeObject } from '../../src/api/object.js';
import { POLICY_STATES } from '../../src/api/policy-state.js';
import { CLUSTERS, COMBINED, POLICIES } from '../../src/api/well-known.js';
import type { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { packagePath } from '../../src/util/package-root.js';
import { APP_TYPES, DEPLOYMENTS } from './application.js';
import { Cluster } from './cluster.js';
import { Fleet } from './fleet.js';
import { outcome } from './terminal.js';

const STEP_TIMEOUT_MS = 60_000;

/** A hub with Bindery running on it and two more clusters, as a user sees them from outside. */
export class World {
  private constructor(
    readonly hub: Cluster,
    readonly members: readonly [berlin: Cluster, paris: Cluster],
    readonly fleet: Fleet,
    private readonly changes: EventEmitter,
  ) {}

  static async start(sandbox: Sandbox): Promise<World> {
    const servers = await Promise.all([
      sandbox.startApiServer('hub'),
      sandbox.startApiServer('berlin'),
      sandbox.startApiServer('paris'),
    ]);
    const fleet = await Fleet.start(sandbox, servers[0].kubeconfig);
    const changes = new EventEmitter();
    const onChange = (): void => void changes.emit('change');
    const [hub, ...members] = await Promise.all([
      Cluster.watch(servers[0], [CLUSTERS, POLICIES, POLICY_STATES, DEPLOYMENTS, COMBINED], onChange),
      Cluster.watch(servers[1], APP_TYPES, onChange),
      Cluster.watch(servers[2], APP_TYPES, onChange),
    ]);
    return new World(hub, members, fleet, changes);
  }

  /** Creates the objects of a file in k8s/examples on the hub. */
  async create(file: string): Promise<void> {
    const text = await readFile(packagePath('k8s', 'examples', file), 'utf8');
    for (const object of parseAllDocuments(text).map((document) => document.toJS() as KubeObject)) {
      const type = [...APP_TYPES, POLICIES].find(({ kind }) => kind === object.kind);
      if (type === undefined) throw new Error(`The demo does not know the kind ${object.kind}, which ${file} holds.`);
      await this.hub.client.create(type, object.metadata.namespace, object);
    }
  }

  /** Makes a change, and prints how long each result took to show. Rejects if one never does. */
  async measure(change: () => Promise<unknown>, results: Record<string, () => boolean>): Promise<void> {
    const startedAt = performance.now();
    const pending = new Map(Object.entries(results));
    let timer: NodeJS.Timeout | undefined;
    const seen = new Promise<void>((resolve, reject) => {
      this.changes.on('change', () => {
        for (const [text, holds] of pending) {
          if (!holds()) continue;
          pending.delete(text);
          outcome(text, performance.now() - startedAt);
        }
        if (pending.size === 0) resolve();
      });
      timer = setTimeout(() => {
        const missing = [...pending.keys()].join('; ');
        reject(this.fleet.first.failure(`This did not happen within ${STEP_TIMEOUT_MS / 1000} s: ${missing}`));
      }, STEP_TIMEOUT_MS);
    });
    try {
      // A result may depend on the reply, which can come after the watch event.
      const made = change().then(() => this.changes.emit('change'));
      await Promise.race([Promise.all([seen, made]), this.fleet.failed]);
    } finally {
      clearTimeout(timer);
      this.changes.removeAllListeners();
    }
  }

  async close(): Promise<void> {
    for (const { client } of [this.hub, ...this.members]) client.close();
    await this.fleet.stop();
  }
}
