import { EventEmitter } from 'node:events';
import { readFile } from 'node:fs/promises';
import { parseAllDocuments } from 'yaml';
import type { KubeObject, Metadata } from '../../src/api/object.js';
import type { Binding } from '../../src/api/policy.js';
import { BINDINGS, WORKS } from '../../src/api/well-known.js';
import { KubeClient } from '../../src/kube/client.js';
import { discover } from '../../src/kube/discovery.js';
import { packagePath } from '../../src/package-root.js';
import type { ApiServer } from '../../src/sandbox/api-server.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { Catalog } from '../../src/store/catalog.js';
import { Fleet } from './fleet.js';
import { Mirror } from './mirror.js';
import { outcome } from './terminal.js';

const STEP_TIMEOUT_MS = 60_000;

interface Work {
  metadata: Metadata;
  spec: { workload: { manifests: KubeObject[] } };
}

/** A hub with Bindery running on it, as a user sees it from outside. */
export class World {
  readonly bindings: Mirror<Binding>;
  private readonly works: Mirror<Work>;
  private readonly changes = new EventEmitter();

  private constructor(
    readonly hub: ApiServer,
    readonly fleet: Fleet,
    readonly client: KubeClient,
    private readonly catalog: Catalog,
  ) {
    this.bindings = new Mirror(client, BINDINGS, () => this.changes.emit('change'));
    this.works = new Mirror(client, WORKS, () => this.changes.emit('change'));
  }

  static async start(sandbox: Sandbox): Promise<World> {
    const hub = await sandbox.startApiServer('hub');
    const fleet = await Fleet.start(sandbox, hub.kubeconfig);
    const client = await KubeClient.connect({ path: hub.kubeconfig });
    const world = new World(hub, fleet, client, new Catalog(await discover(client), undefined));
    await Promise.all([world.bindings.start(), world.works.start()]);
    return world;
  }

  /** The objects in a cluster's ManifestWorks. */
  mailbox(cluster: string): KubeObject[] {
    return this.works.items
      .filter(({ metadata }) => metadata.namespace === cluster)
      .flatMap(({ spec }) => spec.workload.manifests);
  }

  /** Creates the objects of a file in k8s/examples. */
  async create(file: string): Promise<KubeObject[]> {
    const text = await readFile(packagePath('k8s', 'examples', file), 'utf8');
    const objects = parseAllDocuments(text).map((document) => document.toJS() as KubeObject);
    for (const object of objects) {
      const type = this.catalog.findKind(object.apiVersion, object.kind);
      if (type === undefined) throw new Error(`The demo's hub does not serve ${object.kind}, which ${file} holds.`);
      await this.client.create(type, object.metadata.namespace, object);
    }
    return objects;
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
      await Promise.race([Promise.all([seen, change()]), this.fleet.failed]);
    } finally {
      clearTimeout(timer);
      this.changes.removeAllListeners();
    }
  }

  async close(): Promise<void> {
    this.client.close();
    await this.fleet.stop();
  }
}
