import { refTo, typeKey } from '../api/identity.js';
import { API_SERVICES, BINDINGS, POLICIES } from '../api/well-known.js';
import { readCrdSchema } from '../kube/crds.js';
import { discover, type Discovery, type ServedType } from '../kube/discovery.js';
import { Catalog } from '../model/catalog.js';
import type { Behaviour, Io } from '../runtime/behaviour.js';
import { Task } from '../runtime/task.js';
import type { Hub } from './caches.js';

export interface CatalogNews {
  apiChanged: boolean;
}

// Discovery trails the CRD event that announces a change, so it is asked again at growing intervals.
const FIRST_ECHO_MS = 50;
const PERIOD_MS = 60_000;
const PERIOD_WHILE_FAILING_MS = 5_000;

export async function readSchemas(hub: Hub): Promise<Hub['schemas']> {
  const [policy, binding] = await Promise.all(
    [POLICIES, BINDINGS].map((type) => readCrdSchema(hub.wds, typeKey(type), type.version)),
  );
  return { policy: policy ?? hub.schemas.policy, binding: binding ?? hub.schemas.binding };
}

/** Follows the types that the WDS serves. */
export class DiscoveryPoller implements Behaviour<CatalogNews> {
  private readonly task: Task;
  private due = false;
  // Short at first: a CRD may have come between the first discovery and the first list of CRDs.
  private intervalMs = 1_000;
  private timers = 0;

  constructor(
    private readonly hub: Hub,
    private readonly io: Io,
    private readonly onChange: () => void,
  ) {
    this.task = new Task(io);
    this.schedule();
  }

  receive({ apiChanged }: CatalogNews): void {
    if (!apiChanged) return;
    this.due = true;
    this.intervalMs = FIRST_ECHO_MS;
  }

  reconcile(): void {
    if (!this.due || !this.task.free) return;
    this.due = false;
    this.task.run(
      Promise.all([discover(this.hub.wds), readSchemas(this.hub)]),
      ([discovery, schemas]) => {
        this.hub.schemas = schemas;
        this.adopt(discovery);
        this.schedule();
      },
      () => (this.due = true),
    );
  }

  inspect(): ReturnType<Behaviour<CatalogNews>['inspect']> {
    const { types, failedGroups } = this.hub.catalog;
    const state = { types: types.length, failedGroups: Object.fromEntries(failedGroups) };
    return { phase: this.task.running ? 'discovering' : 'idle', state };
  }

  private schedule(): void {
    const timer = (this.timers += 1);
    const longest = this.hub.catalog.failedGroups.size > 0 ? PERIOD_WHILE_FAILING_MS : PERIOD_MS;
    this.io.after(Math.min(this.intervalMs, longest), () => (this.due ||= timer === this.timers));
    this.intervalMs = Math.min(this.intervalMs * 4, PERIOD_MS);
  }

  private adopt({ types, versions, failedGroups }: Discovery): void {
    const found = new Set(types.map(typeKey));
    const groups = new Set(types.map(({ group }) => group));
    // A server that has just started lists its CRDs and aggregated APIs late. Not listed is not gone.
    const lingers = (type: ServedType): boolean =>
      failedGroups.has(type.group) ||
      this.hub.hasCrd(type) ||
      (!groups.has(type.group) &&
        this.hub.apiServices.items.has(refTo(API_SERVICES, '', `${type.version}.${type.group}`).key));
    const kept = this.hub.catalog.types.filter((type) => !found.has(typeKey(type)) && lingers(type));
    const catalog = new Catalog({ types: [...types, ...kept], versions, failedGroups }, this.hub.settings.apiGroups);
    if (catalog.signature === this.hub.catalog.signature) return;
    this.io.note(`Found ${catalog.types.length} types; ${failedGroups.size} API groups do not answer`);
    this.hub.catalog = catalog;
    this.hub.works.reparseOpaque();
    this.onChange();
  }
}
