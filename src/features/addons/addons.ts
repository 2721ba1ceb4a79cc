import { typeKey } from '../../api/identity.js';
import { ADDON, WDS_LABEL } from '../../api/marks.js';
import { NAMESPACES, SECRETS, WORKS } from '../../api/well-known.js';
import { byName, Cache, IndexedCache, type AnyCache, type Cached } from '../../cache/cache.js';
import type { CacheReader } from '../../cache/caches.js';
import type { ObjectCache } from '../../cache/object-cache.js';
import type { Services } from '../../controllers/services.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { admits } from '../../model/policy/type-test.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import { compare, sum } from '../../util/collections.js';
import { parseAddonWork, type AddonWork } from './addon-work.js';
import {
  DEPLOYMENTS,
  INSTALLATIONS,
  pairKey,
  REGISTRATIONS,
  type ControllerDeployment,
  type ControllerInstallation,
  type ControllerRegistration,
  type Pair,
} from './api.js';
import { needsOf, parseExtensions, type Needs } from './needs.js';
import { parseRegistrations, type Registration } from './registration.js';
import { Renderer } from './render.js';

export const GARDEN_NAMESPACE = 'garden';
export const ROLE_LABEL = 'gardener.cloud/role';
export const ROLES = { pullSecret: 'helm-pull-secret', caBundle: 'oci-ca-bundle' } as const;

/** The core's caches, as far as the add-ons read them. */
export type CoreCaches = CacheReader<
  | Listers
  | 'catalog'
  | 'object'
  | 'cluster'
  | 'policy'
  | 'cacheOf'
  | 'sees'
  | 'destinationsOf'
  | 'envelopes'
  | 'follows'
  | 'rollouts'
  | 'revisions'
>;

type Listers = 'objects' | 'clusters' | 'policies' | 'policyIndex' | 'bindings' | 'works' | 'partition' | 'profiles';

/** What decisions about add-ons read. */
export interface AddonView extends Pick<Services, 'settings' | 'identity'> {
  readonly caches: CoreCaches;
  readonly addons: Addons;
}

/** What the two kinds of actor need. `name` is that of a member or of a ControllerRegistration. */
export interface AddonDependencies
  extends AddonView, ActorContext, Pick<Services, 'wds' | 'its' | 'telemetry' | 'verifier' | 'gates'> {}

export type Installation = ControllerInstallation & Cached;

interface RegistrySecret extends Cached {
  readonly role: string | undefined;
  readonly data: Readonly<Record<string, string>>;
}

/** One replica's view of the add-ons, and of what each policy needs of them. */
export class Addons {
  readonly renderer = new Renderer();
  readonly stored: Cache<ControllerRegistration & Cached>;
  readonly deployments: Cache<ControllerDeployment & Cached>;
  /** This and `works` are indexed by cluster. */
  readonly installations: IndexedCache<Installation>;
  readonly works: IndexedCache<AddonWork>;
  readonly secrets: Cache<RegistrySecret>;
  private parsed: { byName: Map<string, Registration>; kinds: Set<string>; afterWorker: boolean } | undefined;
  private readonly needs = new WeakMap<CompiledPolicy, { basis: object; version: number; needs: Needs }>();

  constructor(private readonly deps: Pick<Services, 'wds' | 'its' | 'settings' | 'identity'> & { caches: CoreCaches }) {
    const { wds, its, settings, caches } = deps;
    this.stored = new Cache({ client: wds, type: REGISTRATIONS, slim: byName<ControllerRegistration> });
    this.deployments = new Cache({ client: wds, type: DEPLOYMENTS, slim: byName<ControllerDeployment> });
    this.installations = new IndexedCache(
      { client: wds, type: INSTALLATIONS, slim: byName<ControllerInstallation> },
      ({ spec }) => spec.seedRef.name,
    );
    const labelSelector = `${WDS_LABEL}=${settings.wdsName},${ADDON}`;
    this.works = new IndexedCache(
      { client: its, type: WORKS, labelSelector, slim: (work) => parseAddonWork(work, caches.catalog) },
      ({ cluster }) => cluster,
    );
    this.secrets = new Cache({
      client: wds,
      type: SECRETS,
      namespace: GARDEN_NAMESPACE,
      labelSelector: `${ROLE_LABEL} in (${Object.values(ROLES).join()})`,
      slim: ({ metadata: { name, resourceVersion, labels }, data }) => ({
        key: name,
        resourceVersion,
        role: labels?.[ROLE_LABEL],
        data: (data ?? {}) as RegistrySecret['data'],
      }),
    });
  }

  /** Nothing may be decided until these are listed. */
  get essentials(): AnyCache[] {
    return [this.stored, this.deployments, this.installations, this.works];
  }

  get synced(): boolean {
    return this.essentials.every((cache) => cache.synced);
  }

  get registrations(): ReadonlyMap<string, Registration> {
    return this.parse().byName;
  }

  /** Whether some add-on waits for workloads to be healthy, so that their status must be reported. */
  get watchesHealth(): boolean {
    return this.parse().afterWorker;
  }

  serves(kind: string): boolean {
    return this.parse().kinds.has(kind);
  }

  registrationsChanged(): void {
    this.parsed = undefined;
  }

  /** The installation that Bindery made, or else one that a user made, which is used as well but never deleted. */
  installation(name: string, cluster: string): Installation | undefined {
    const found = [...this.installations.under(cluster)].filter(({ spec }) => spec.registrationRef.name === name);
    const own = found.find(({ metadata }) => metadata.labels?.[ADDON] !== undefined);
    return own ?? found.sort((a, b) => compare(a.key, b.key))[0];
  }

  /** This includes works that are being deleted, and leaves out another hub's. */
  worksOn(cluster: string, registration?: string): AddonWork[] {
    const { identity, settings } = this.deps;
    const own = [...this.works.under(cluster)].filter(({ part, hub }) => part && (settings.adopt || hub === identity));
    return registration === undefined ? own : own.filter(({ part }) => part?.registration === registration);
  }

  /** Cached until the policy, a registration, or the labels of an object of a registered kind may have changed. */
  needsOf(policy: CompiledPolicy): Needs | 'unknown' {
    const { caches } = this.deps;
    if (!this.stored.synced || policy.source === 'frozen' || caches.envelopes.state === 'listing') return 'unknown';
    const basis = this.parse();
    const read = policy.types.filter(({ kind }) => basis.kinds.has(kind)).map((type) => caches.cacheOf(type));
    if (read.length > 0 && policy.namespaceClass) read.push(caches.cacheOf(NAMESPACES));
    if (!read.every((cache): cache is ObjectCache => cache?.synced ?? false)) return 'unknown';
    const { items, version: ofEnvelopes } = caches.envelopes;
    const wrappedVersion = ofEnvelopes + (items.size > 0 ? (caches.cacheOf(NAMESPACES)?.selectionVersion ?? 0) : 0);
    const version = sum(read, (cache) => cache.selectionVersion) + wrappedVersion;
    const known = this.needs.get(policy);
    if (known?.basis === basis && known.version === version) return known.needs;
    const registrations = [...basis.byName.values()];
    const needs = needsOf(this.pairsHeld(policy), parseExtensions(policy.extensions), registrations);
    this.needs.set(policy, { basis, version, needs });
    return needs;
  }

  private pairsHeld(policy: CompiledPolicy): Iterable<Pair> {
    const { caches } = this.deps;
    const held = new Map<string, Pair>();
    for (const [holder] of caches.envelopes.wrapped.holders.values()) {
      if (holder === undefined || !this.serves(holder.envelope.target.kind)) continue;
      const pair = { kind: holder.envelope.target.kind, type: holder.object.specType ?? holder.object.group };
      if (policy.matchObject(holder.object, caches).verdict === 'yes') held.set(pairKey(pair), pair);
    }
    for (const type of policy.types.filter(({ kind }) => this.serves(kind))) {
      const routes = policy.routes.filter(({ group, resources }) =>
        admits({ group, resources: resources && new Set(resources) }, type),
      );
      const cache = caches.objects.get(typeKey(type));
      const candidates = policy.listed
        ? policy.listed.objects.flatMap((ref) => cache?.items.get(ref.key) ?? [])
        : routes.flatMap((route) => [...(cache?.candidates(route) ?? [])]);
      for (const object of candidates) {
        const pair = { kind: type.kind, type: object.specType ?? type.group };
        if (caches.envelopes.wrapped.holders.has(object.key)) continue;
        if (!held.has(pairKey(pair)) && policy.matchObject(object, caches).verdict === 'yes')
          held.set(pairKey(pair), pair);
      }
    }
    return held.values();
  }

  private parse(): NonNullable<Addons['parsed']> {
    if (this.parsed) return this.parsed;
    const all = parseRegistrations([...this.stored.items.values()]).sort((a, b) => (a.name < b.name ? -1 : 1));
    const resources = all.flatMap((registration) => registration.resources);
    return (this.parsed = {
      byName: new Map(all.map((registration) => [registration.name, registration])),
      kinds: new Set(resources.map(({ kind }) => kind)),
      afterWorker: resources.some(({ lifecycle }) => lifecycle.reconcile === 'AfterWorker'),
    });
  }
}
