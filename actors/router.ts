import { typeKey } from '../src/api/identity.js';
import { APPROVED_REMOVALS, REMOVALS } from '../src/api/marks.js';
import type { Metadata } from '../src/api/object.js';
import { isRestore } from '../src/api/stash.js';
import { IDENTITY_NAMESPACE } from '../src/api/well-known.js';
import type { Change } from '../src/cache/cache.js';
import type { Hub } from '../src/cache/caches.js';
import type { ObjectCache } from '../src/cache/object-cache.js';
import { givesSameProperties } from '../src/cache/property-cache.js';
import { foreignWorksMessage } from '../src/controllers/policy/diagnosis.js';
import { ALL, type TransportNews } from '../src/controllers/transport/messages.js';
import { RemovalGuard } from '../src/features/guards/removal-guard.js';
import type { StatusRouter } from '../src/features/status/status-router.js';
import type { AddonRecipients, Recipients } from '../src/hub/recipients.js';
import { WaitingRoom } from '../src/hub/waiting-room.js';
import { isDirect } from '../src/model/cluster-record.js';
import { selectsAlike, type ObjectInfo } from '../src/model/object-info.js';
import type { Work } from '../src/model/work/work.js';
import { SelectionRouter } from '../src/stages/select/selection-router.js';

interface Named {
  readonly key: string;
  readonly metadata: Metadata;
}

/** Turns each change in a cache into news for the actors that it concerns, and for no others. */
export class Router {
  readonly guard: RemovalGuard;
  /** Set if the status controller is on. */
  status: StatusRouter | undefined;
  /** Set if the addons controller is on. */
  addons: AddonRecipients | undefined;
  private readonly selections: SelectionRouter;
  private readonly waiting = new WaitingRoom();
  /** A relist found an API gone. Its objects count as gone only once discovery agrees. */
  private apiWentUnwatched = false;

  constructor(
    private readonly hub: Hub,
    private readonly to: Recipients,
  ) {
    this.selections = new SelectionRouter(hub, to);
    this.guard = new RemovalGuard(hub, () => this.wakeEveryone());
    hub.policies.onChange = (change) => this.policyChanged(change);
    hub.bindings.onChange = (change) => this.bindingChanged(change);
    hub.works.onChange = (change) => this.workChanged(change);
    hub.clusters.onChange = (change) => this.clusterChanged(change);
    for (const cache of [hub.policies, hub.bindings, hub.works, hub.clusters]) {
      cache.onHealth = (firstList) => {
        if (firstList) {
          this.guard.recount();
          to.listed();
          const foreign = cache === hub.works ? foreignWorksMessage(hub) : undefined;
          if (foreign !== undefined) hub.log.warn(foreign);
        }
        if (cache === hub.clusters) this.propertiesChanged(ALL);
        this.wakeEveryone();
      };
    }
    hub.workStatuses.onChange = (change) => {
      this.status?.reportChanged(change);
      const report = change.after ?? change.before;
      this.addons?.reportChanged(report?.cluster ?? '');
      if (this.addons || (report && isRestore(report.subject))) this.wakeWaiting();
      for (const own of [change.before, change.after]) if (own?.observation) to.reportChanged?.(own);
    };
    hub.workStatuses.onHealth = () => {
      this.status?.wakeAll();
      to.reportChanged?.();
      this.addons?.needsChanged();
      this.wakeWaiting();
    };
    hub.properties.onChange = ({ before, after }) => this.propertiesChanged((after ?? before)?.key ?? '');
    hub.properties.onHealth = () => this.propertiesChanged(ALL);
    hub.transforms.onChange = ({ before, after }) => to.transformChanged((after ?? before)?.key);
    hub.transforms.onRemovalsChange = (type) => this.removalsChanged(type);
    hub.transforms.onHealth = (firstList) => {
      if (firstList) this.removalsChanged(ALL);
      to.transformChanged();
      this.wakeEveryone();
    };
    for (const cache of hub.objects.values()) this.attach(cache);
  }

  attach(cache: ObjectCache): void {
    const key = typeKey(cache.source.type);
    cache.onChange = (change) => this.objectChanged(cache, change);
    cache.onHealth = (firstList) => {
      if (firstList && (cache === this.hub.namespaces || this.isDelivered(key))) this.guard.recount();
      if (cache === this.hub.namespaces) this.wakeEveryone();
      for (const name of this.hub.policyIndex.namesByType.get(key)) this.to.policy(name)?.(nothingNew);
      this.addons?.needsChanged();
      this.wakeWaiting();
    };
  }

  /** Calls `wake` once, at the next change of any kind. */
  onNextChange(wake: () => void): void {
    this.waiting.enter(wake);
  }

  /** `health` if whether workloads' health must be reported may have changed. */
  addonsChanged(health: boolean): void {
    if (health) this.removalsChanged(ALL);
    this.wakeEveryone();
  }

  catalogChanged(): void {
    if (this.apiWentUnwatched) this.guard.recount();
    this.apiWentUnwatched = false;
    this.to.transformChanged();
    for (const name of [...this.hub.policyIndex.names()]) this.updatePolicy(name);
    this.wakeEveryone();
  }

  private policyChanged(change: Change<Named>): void {
    const { before, after } = change;
    const name = (after ?? before)?.key ?? '';
    if (this.updatePolicy(name) && wentUnwatched(change) && this.hub.policies.synced) this.guard.recount();
    const leave = [REMOVALS, APPROVED_REMOVALS].some(
      (key) => before?.metadata.annotations?.[key] !== after?.metadata.annotations?.[key],
    );
    this.to.policy(name)?.((news) => (news.leave ||= leave));
    if (leave) this.wakeWaiting();
  }

  private bindingChanged(change: Change<Named>): void {
    const { before, after } = change;
    if (change.listed && after) this.status?.bindingListed(after);
    const name = (after ?? before)?.key ?? '';
    const unwatched = change.listed || (this.hub.policy(name).source === 'binding' && wentUnwatched(change));
    if (this.updatePolicy(name) && unwatched && this.hub.bindings.synced) this.guard.recount();
    this.to.policy(name)?.((news) => {
      news.binding = { before: news.binding ? news.binding.before : before?.metadata, after: after?.metadata };
    });
    if (before?.metadata.uid !== after?.metadata.uid) this.to.transport(name)?.(nothingNew);
    // An add-on that comes after a workload goes by its Binding, which may be written later than its works.
    if (this.addons) this.wakeWaiting();
  }

  private updatePolicy(name: string): boolean {
    const { policyIndex, policies, bindings, catalog } = this.hub;
    const stored = { policy: policies.items.get(name), binding: bindings.items.get(name) };
    const watched = policyIndex.typesVersion;
    const changed = policyIndex.update(name, stored, catalog);
    if (policyIndex.typesVersion !== watched) this.to.typesChanged();
    if (changed) {
      this.to.policy(name)?.((news) => (news.policy = true));
      this.addons?.needsChanged();
      this.wakeWaiting();
    }
    this.to.nameChanged(name);
    return changed;
  }

  private workChanged({ before, after, listed }: Change<Work>): void {
    this.status?.workChanged({ before, after });
    if (listed && before === undefined && this.hub.works.synced) this.guard.recount();
    for (const name of new Set([before?.binding, after?.binding])) {
      if (name === undefined) continue;
      const key = (after ?? before)?.key ?? '';
      this.to.transport(name)?.((news) => {
        news.works.set(key, { before: news.works.has(key) ? news.works.get(key)?.before : before, after });
      });
      if (before?.replacing.length || after?.replacing.length) this.to.policy(name)?.((news) => (news.leave = true));
      if ([before, after].some((work) => work && !this.hub.works.isOurs(work))) this.to.policy(name)?.(nothingNew);
      this.to.nameChanged(name);
    }
    this.wakeWaiting();
  }

  private clusterChanged({ before, after, listed }: Change<ObjectInfo>): void {
    const cluster = (after ?? before)?.name ?? '';
    this.to.clusterChanged(cluster);
    this.addons?.memberChanged(cluster);
    // A restore may have been recorded on it, or it may have gone silent.
    this.wakeWaiting();
    if ((before !== undefined && isDirect(before)) !== (after !== undefined && isDirect(after))) {
      this.tellTransports((news) => (news.switched ??= new Set()).add(cluster));
    }
    if (this.hub.properties.followed && !givesSameProperties(before, after)) this.propertiesChanged(cluster);
    if (before?.unreachable !== after?.unreachable) {
      for (const policy of this.hub.policyIndex.index.all()) {
        if (policy.matchCluster(cluster, this.hub) === 'yes') this.to.policy(policy.name)?.(nothingNew);
      }
    }
    if (selectsAlike(before, after)) return;
    if (listed && before !== undefined) this.guard.recount();
    this.selections.clusterChanged(cluster, before, after);
  }

  private objectChanged(cache: ObjectCache, change: Change<ObjectInfo>): void {
    const { hub } = this;
    const { before, after, whole, listed } = change;
    const alike = selectsAlike(before, after);
    if (listed && before !== undefined && !alike) this.guard.recount();
    this.selections.objectChanged(cache, change);
    this.status?.objectChanged({ before, after, whole });
    if (!alike && (cache === hub.namespaces || hub.addons?.serves(cache.source.type.kind))) this.addons?.needsChanged();
    if (cache === hub.namespaces && after?.name === IDENTITY_NAMESPACE) {
      if (after.uid === hub.identity) this.guard.observe(after.options);
      else this.to.identityChanged();
    }
    if ((cache === hub.crds || cache === hub.apiServices) && cache.synced) {
      if (listed && after === undefined) this.apiWentUnwatched = true;
      this.to.apiChanged();
    }
    this.wakeWaiting();
  }

  /** A type that is listed for a new policy has nothing to lose; one that failed at start may have. */
  private isDelivered(type: string): boolean {
    const { policyIndex, bindings, works } = this.hub;
    const holdsType = (work: Work): boolean => work.entries.some(({ ref }) => typeKey(ref) === type);
    return [...policyIndex.namesByType.get(type)].some((name) => {
      // After a restore, the Binding knows nothing of what was delivered since.
      if ([...works.clustersOf(name)].some((cluster) => works.inMailbox(name, cluster).some(holdsType))) return true;
      const workload = bindings.items.get(name)?.spec?.workload;
      return [workload?.clusterScope, workload?.namespaceScope].some((list) =>
        list?.some((of) => typeKey(of) === type),
      );
    });
  }

  private propertiesChanged(cluster: string): void {
    if (!this.hub.properties.followed) return;
    this.tellTransports((news) => (news.properties ??= new Set()).add(cluster));
    if (cluster === ALL) this.status?.wakeAll();
    else this.status?.propertiesChanged();
  }

  private removalsChanged(type: string): void {
    this.tellTransports((news) => (news.transformed ??= new Set()).add(type));
    this.status?.removalsChanged(type);
  }

  private tellTransports(write: (news: TransportNews) => void): void {
    for (const name of new Set([...this.hub.policyIndex.names(), ...this.hub.works.bindings()])) {
      this.to.transport(name)?.(write);
    }
  }

  wakeWaiting(): void {
    this.guard.reviewSoon();
    this.waiting.changed();
  }

  private wakeEveryone(): void {
    for (const name of new Set([...this.hub.policyIndex.names(), ...this.hub.works.bindings()])) {
      this.to.policy(name)?.(nothingNew);
      this.to.transport(name)?.(nothingNew);
    }
    this.status?.wakeAll();
    this.addons?.needsChanged();
    this.wakeWaiting();
  }
}

/** After a restore, a write can find a live object gone before the relist does. */
function wentUnwatched({ before, after, whole, listed = false }: Change<Named>): boolean {
  return listed || (after === undefined && whole === undefined && before?.metadata.deletionTimestamp === undefined);
}

function nothingNew(): void {
  // Posting at all gives the actor a turn.
}
