import { refTo, typeKey } from '../api/identity.js';
import { API_SERVICES, BINDINGS, POLICIES } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import { readCrdSchema } from '../kube/crds.js';
import { discover, type Discovery, type ServedType } from '../kube/discovery.js';
import { Catalog } from '../model/catalog.js';
import type { Settings } from '../model/settings.js';
import type { Behaviour, Inspection, Io } from '../runtime/behaviour.js';
import { Debounce } from '../runtime/debounce.js';
import { Task } from '../runtime/task.js';
import type { Caches } from './caches.js';

// Discovery trails the CRD event that announces a change, so it is asked again at growing intervals.
const FIRST_RETRY_MS = 50;
const PERIOD_MS = 60_000;
const PERIOD_WHILE_FAILING_MS = 5_000;

export async function readSchemas(wds: KubeClient, known: Caches['schemas'] = {}): Promise<Caches['schemas']> {
  const [policy, binding] = await Promise.all(
    [POLICIES, BINDINGS].map((type) => readCrdSchema(wds, typeKey(type), type.version)),
  );
  return { policy: policy ?? known.policy, binding: binding ?? known.binding };
}

interface DiscoveryDependencies {
  readonly io: Io;
  readonly wds: KubeClient;
  readonly settings: Pick<Settings, 'apiGroups'>;
  readonly caches: Pick<Caches, 'catalog' | 'setCatalog' | 'schemas' | 'hasCrd' | 'apiServices'>;
}

/** Follows the types that the WDS serves. It is told when a CRD or an APIService has changed. */
export class DiscoveryPoller implements Behaviour {
  private readonly task: Task;
  private readonly poll: Debounce;
  private due = false;
  // Short at first, since a CRD may have come between the first discovery and the first list of CRDs.
  private intervalMs = 1_000;

  constructor(private readonly deps: DiscoveryDependencies) {
    this.task = new Task(deps.io);
    this.poll = new Debounce(deps.io, () => (this.due = true));
    this.schedule();
  }

  receive(): void {
    this.due = true;
    this.intervalMs = FIRST_RETRY_MS;
  }

  reconcile(): void {
    const { wds, caches } = this.deps;
    if (!this.due || !this.task.free) return;
    this.due = false;
    this.task.run(
      Promise.all([discover(wds), readSchemas(wds, caches.schemas)]),
      ([discovery, schemas]) => {
        caches.schemas = schemas;
        this.adopt(discovery);
        this.schedule();
      },
      () => (this.due = true),
    );
  }

  inspect(): Inspection {
    const { types, failedGroups } = this.deps.caches.catalog;
    const state = { types: types.length, failedGroups: Object.fromEntries(failedGroups) };
    return { phase: this.task.running ? 'discovering' : 'idle', state };
  }

  private schedule(): void {
    const longest = this.deps.caches.catalog.failedGroups.size > 0 ? PERIOD_WHILE_FAILING_MS : PERIOD_MS;
    this.poll.cancel();
    this.poll.schedule(Math.min(this.intervalMs, longest));
    this.intervalMs = Math.min(this.intervalMs * 4, PERIOD_MS);
  }

  private adopt({ types, versions, failedGroups }: Discovery): void {
    const { caches, settings, io } = this.deps;
    const found = new Set(types.map(typeKey));
    const groups = new Set(types.map(({ group }) => group));
    // A server that has just started lists its CRDs and aggregated APIs late. Not listed is not gone.
    const lingers = (type: ServedType): boolean =>
      failedGroups.has(type.group) ||
      caches.hasCrd(type) ||
      (!groups.has(type.group) &&
        caches.apiServices.items.has(refTo(API_SERVICES, '', `${type.version}.${type.group}`).key));
    const kept = caches.catalog.types.filter((type) => !found.has(typeKey(type)) && lingers(type));
    const catalog = new Catalog({ types: [...types, ...kept], versions, failedGroups }, settings.apiGroups);
    if (catalog.signature === caches.catalog.signature) return;
    io.note(`Found ${catalog.types.length} types; ${failedGroups.size} API groups do not answer`);
    caches.setCatalog(catalog);
  }
}
