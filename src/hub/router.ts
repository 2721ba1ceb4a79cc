import { typeKey } from '../api/identity.js';
import { APPROVED_REMOVALS, REMOVALS } from '../api/marks.js';
import type { KubeObject, Metadata } from '../api/object.js';
import { IDENTITY_NAMESPACE } from '../api/well-known.js';
import type { Claim } from '../binding/claim.js';
import { foreignWorksMessage } from '../binding/diagnosis.js';
import { MAX_OWNER_DEPTH } from '../binding/policy-claim.js';
import type { PolicyNews } from '../binding/policy-news.js';
import { addTouch, type Touch } from '../binding/selection.js';
import { givesSameProperties } from '../customise/properties.js';
import { prepare, type Manifest } from '../delivery/manifest.js';
import { ALL, type TransportNews } from '../delivery/transport-news.js';
import type { Work } from '../delivery/work.js';
import { isDirect } from '../member/cluster-record.js';
import { isRestore } from '../restore/restore.js';
import type { Post } from '../runtime/behaviour.js';
import { RemovalGuard } from '../safety/removal-guard.js';
import type { Report } from '../status/reports.js';
import type { StatusRouter } from '../status/status-router.js';
import type { Change } from '../store/cache.js';
import type { ObjectCache } from '../store/object-cache.js';
import { selectsAlike, type ObjectInfo } from '../store/object-info.js';
import type { Hub } from './hub.js';

/** Where events go. A name that another replica owns has no inbox here. */
export interface Recipients {
  policy(name: string): Post<PolicyNews> | undefined;
  transport(name: string): Post<TransportNews> | undefined;
  /** A policy, Binding or work of this name came or went. */
  nameChanged(name: string): void;
  clusterChanged(name: string): void;
  /** The status of this CustomTransform, or of any other, may be out of date. */
  transformChanged(name?: string): void;
  /** A WorkStatus that Bindery wrote has changed. With no argument, they have all been listed. */
  reportChanged?(report?: Report): void;
  typesChanged(): void;
  apiChanged(): void;
  /** One of the caches that every replica has got its first list. */
  listed(): void;
  identityChanged(): void;
}

export interface AddonRecipients {
  /** What some policy needs may have changed, on any member. */
  needsChanged(): void;
  memberChanged(cluster: string): void;
  reportChanged(cluster: string): void;
}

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
  /** Actors that keep something which they cannot yet drop. Any change may decide it. */
  private readonly waiting = new Set<() => void>();
  /** A relist found an API gone. Its objects count as gone only once discovery agrees. */
  private apiWentUnwatched = false;

  constructor(
    private readonly hub: Hub,
    private readonly to: Recipients,
  ) {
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
      for (const name of this.hub.claims.namesByType.get(key)) this.to.policy(name)?.(nothingNew);
      this.addons?.needsChanged();
      this.wakeWaiting();
    };
  }

  /** Calls `wake` once, at the next change of any kind. */
  onNextChange(wake: () => void): void {
    this.waiting.add(wake);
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
    for (const name of [...this.hub.claims.names()]) this.updateClaim(name);
    this.wakeEveryone();
  }

  private policyChanged(change: Change<Named>): void {
    const { before, after } = change;
    const name = (after ?? before)?.key ?? '';
    if (this.updateClaim(name) && wentUnwatched(change) && this.hub.policies.synced) this.guard.recount();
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
    const unwatched = change.listed || (this.hub.claim(name).source === 'binding' && wentUnwatched(change));
    if (this.updateClaim(name) && unwatched && this.hub.bindings.synced) this.guard.recount();
    this.to.policy(name)?.((news) => {
      news.binding = { before: news.binding ? news.binding.before : before?.metadata, after: after?.metadata };
    });
    if (before?.metadata.uid !== after?.metadata.uid) this.to.transport(name)?.(nothingNew);
    // An add-on that comes after a workload goes by its Binding, which may be written later than its works.
    if (this.addons) this.wakeWaiting();
  }

  private updateClaim(name: string): boolean {
    const { claims, policies, bindings, catalog } = this.hub;
    const stored = { policy: policies.items.get(name), binding: bindings.items.get(name) };
    const watched = claims.typesVersion;
    const changed = claims.update(name, stored, catalog);
    if (claims.typesVersion !== watched) this.to.typesChanged();
    if (changed) {
      this.to.policy(name)?.((news) => (news.claim = true));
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
      for (const claim of this.hub.claims.index.all()) {
        if (claim.judgeCluster(cluster, this.hub) === 'yes') this.to.policy(claim.name)?.(nothingNew);
      }
    }
    if (selectsAlike(before, after)) return;
    if (listed && before !== undefined) this.guard.recount();
    const viewWith = (info: ObjectInfo | undefined): Parameters<Claim['judgeCluster']>[1] => ({
      catalog: this.hub.catalog,
      object: () => 'unknown',
      cluster: () => info ?? 'absent',
    });
    const [then, now] = [viewWith(before), viewWith(after)];
    for (const claim of this.hub.claims.index.all()) {
      if (claim.judgeCluster(cluster, then) === claim.judgeCluster(cluster, now)) continue;
      this.to.policy(claim.name)?.((news) => news.clusters.add(cluster));
    }
  }

  private objectChanged(cache: ObjectCache, { before, after, whole, listed }: Change<ObjectInfo>): void {
    const { hub } = this;
    const object = after ?? before;
    if (object === undefined) return;
    const alike = selectsAlike(before, after);
    if (listed && before !== undefined && !alike) this.guard.recount();
    const body = after && whole && lazyBody(after, whole);
    this.route({ ref: object, body }, alike ? [object] : [before, after]);
    this.status?.objectChanged({ before, after, whole });
    if (!alike && (cache === hub.namespaces || hub.addons?.serves(cache.source.type.kind))) this.addons?.needsChanged();
    if (!alike) this.routeDependants(new Set([before?.uid, after?.uid]), cache.asOf, 0);
    if (cache === hub.namespaces) this.namespaceChanged(object.name, before, after);
    if ((cache === hub.crds || cache === hub.apiServices) && cache.synced) {
      if (listed && after === undefined) this.apiWentUnwatched = true;
      this.to.apiChanged();
    }
    this.wakeWaiting();
  }

  /** To the claims that may match any of these states: those that match now, and those that matched before. */
  private route(touch: Touch, states: readonly (ObjectInfo | undefined)[]): void {
    const namespace = this.hub.namespaceOf(touch.ref);
    const labels = typeof namespace === 'string' ? undefined : namespace.labels;
    const claims = new Set<Claim>();
    for (const state of states) if (state) this.hub.claims.index.candidates(state, labels, claims);
    for (const claim of claims) {
      this.to.policy(claim.name)?.((news) => addTouch(news.touches, touch));
    }
  }

  // Whether an object travels depends on whether its owners do.
  private routeDependants(owners: Iterable<string | undefined>, asOf: number, depth: number): void {
    const next: string[] = [];
    for (const uid of owners) {
      for (const cache of uid === undefined ? [] : this.hub.objects.values()) {
        for (const dependant of cache.controlledBy(uid ?? '')) {
          this.route({ ref: dependant, asOf }, [dependant]);
          next.push(dependant.uid);
        }
      }
    }
    if (next.length > 0 && depth < MAX_OWNER_DEPTH) this.routeDependants(next, asOf, depth + 1);
  }

  private namespaceChanged(name: string, before: ObjectInfo | undefined, after: ObjectInfo | undefined): void {
    if (name === IDENTITY_NAMESPACE && after !== undefined && after.uid !== this.hub.identity)
      this.to.identityChanged();
    if (selectsAlike(before, after)) return;
    for (const { name: claim, namespaceClass } of this.hub.claims.readersOfNamespaces) {
      const classOf = (info: ObjectInfo | undefined): string | undefined => info && namespaceClass?.(info.labels);
      if (classOf(before) !== classOf(after)) this.to.policy(claim)?.((news) => news.namespaces.add(name));
    }
  }

  /** A type that is listed for a new policy has nothing to lose; one that failed at start may have. */
  private isDelivered(type: string): boolean {
    const { claims, bindings, works } = this.hub;
    const holdsType = (work: Work): boolean => work.slots.some(({ ref }) => typeKey(ref) === type);
    return [...claims.namesByType.get(type)].some((name) => {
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
  }

  private removalsChanged(type: string): void {
    this.tellTransports((news) => (news.transformed ??= new Set()).add(type));
  }

  private tellTransports(write: (news: TransportNews) => void): void {
    for (const name of new Set([...this.hub.claims.names(), ...this.hub.works.bindings()])) {
      this.to.transport(name)?.(write);
    }
  }

  wakeWaiting(): void {
    this.guard.reviewSoon();
    if (this.waiting.size === 0) return;
    const wakers = [...this.waiting];
    this.waiting.clear();
    for (const wake of wakers) wake();
  }

  private wakeEveryone(): void {
    for (const name of new Set([...this.hub.claims.names(), ...this.hub.works.bindings()])) {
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

function lazyBody(of: ObjectInfo, whole: KubeObject): NonNullable<Touch['body']> {
  let made: Manifest | undefined;
  return { of, make: () => (made ??= prepare(whole)) };
}
