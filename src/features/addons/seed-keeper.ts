import { wakeKey } from '../../model/wake-keys.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Requeue } from '../../runtime/requeue.js';
import { obtain } from '../../util/collections.js';
import { demandFor, tenantsOn, type Tenants } from './demand.js';
import type { AddonDependencies, AddonView } from './dependencies.js';
import { Installer } from './installer.js';

export type SeedMessage =
  /** What the policies need on this member may have changed. */
  | { readonly type: 'needsChanged' }
  /** One of its ControllerInstallations, add-on works or WorkStatuses has changed. */
  | { readonly type: 'installationChanged' };

/** A member has this actor while any add-on is registered, and until nothing of one is left. */
export function isSeed({ caches, addons: { stored, installations, works } }: AddonView, cluster: string): boolean {
  if (installations.under(cluster).size + works.under(cluster).size > 0) return true;
  return stored.items.size > 0 && typeof caches.cluster(cluster) !== 'string';
}

/** Owns the add-ons of one member. */
export class SeedKeeper implements Behaviour<SeedMessage> {
  private readonly installers = new Map<string, Installer>();
  private readonly stopping = new AbortController();
  private readonly requeue: Requeue;
  private tenants: Tenants | undefined;

  constructor(private readonly deps: AddonDependencies) {
    this.requeue = new Requeue(deps.io, () => (this.tenants = undefined));
  }

  receive({ type }: SeedMessage): void {
    if (type === 'needsChanged') this.tenants = undefined;
  }

  reconcile(): void {
    const { deps } = this;
    const { caches, addons, gates, name: cluster } = deps;
    // Judged by half the lists, every installation would be written at each start, and then written back.
    const loading = [caches.policies, caches.bindings, caches.works, caches.workStatuses].some(
      ({ synced, failure }) => !synced && failure === undefined,
    );
    if (!addons.synced || loading) return;
    const tenants = (this.tenants ??= tenantsOn(deps, cluster));
    const present = new Set([
      ...[...addons.installations.under(cluster)].map(({ spec }) => spec.registrationRef.name),
      ...addons.worksOn(cluster).flatMap(({ part }) => part?.registration ?? []),
    ]);
    let watchful = tenants.unsure;
    for (const name of new Set([...addons.registrations.keys(), ...present, ...this.installers.keys()])) {
      const demand = demandFor(deps, name, cluster, tenants);
      if (demand.required !== 'yes' && !present.has(name)) {
        this.installers.delete(name);
        continue;
      }
      const installer = obtain(this.installers, name, () => new Installer(deps, name, this.stopping.signal));
      installer.reconcile(demand);
      watchful ||= installer.watchful;
    }
    if (!watchful) return;
    const policies = [...tenants.needs.keys(), ...caches.works.inCluster(cluster).map(({ binding }) => binding)];
    const keys = [wakeKey.mailbox(cluster), ...policies.map(wakeKey.policy), ...(gates.holdDeletion({})?.wakeOn ?? [])];
    // Judging the policies again costs about as much as ten objects each.
    this.requeue.on(keys, caches.policies.items.size * 10);
  }

  inspect(): Inspection {
    const problems = [...this.installers.values()].flatMap((installer) => installer.problems);
    const waiting = [...this.installers.values()].some(({ watchful }) => watchful);
    const phase = problems.length > 0 ? 'failing' : waiting ? 'waiting' : 'idle';
    return { phase, state: { addons: [...this.installers.keys()].sort(), problems } };
  }

  stop(): void {
    this.stopping.abort();
  }
}
