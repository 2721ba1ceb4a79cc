import { ENVELOPES } from '../../api/envelope.js';
import { typeKey } from '../../api/identity.js';
import { KIND_PROFILES } from '../../api/kind-profile.js';
import { BINDING_LABEL, WDS_LABEL } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import { POLICIES } from '../../api/well-known.js';
import type { Cache, Cached } from '../../cache/cache.js';
import { Caches } from '../../cache/caches.js';
import { GRANT_ENVELOPES } from '../../cache/envelope-problems.js';
import { follow } from '../../cache/follow.js';
import { GRANT_PROFILES } from '../../cache/profile-cache.js';
import { Reader } from '../../cache/reader.js';
import type { KubeClient } from '../../kube/client.js';
import { discover, type Discovery, type ServedType } from '../../kube/discovery.js';
import { ignoring, isNotFound, messageOf } from '../../kube/errors.js';
import { identityOf } from '../../kube/identity.js';
import { Catalog } from '../../model/catalog.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Settings } from '../../model/settings.js';
import { shortName } from '../../model/work/names.js';
import { Debounce, PLAIN_TIMERS } from '../../runtime/debounce.js';
import { obtain } from '../../util/collections.js';
import type { QuerySource } from './feature.js';

const MOST_NAMED = 100;

export type Servers = Pick<QuerySource, 'wds' | 'its' | 'settings'>;

interface ObserverOptions {
  /** Keep the caches up to date by watches. Without it each is listed once. */
  readonly follow?: boolean;
  /** Read no other policy's works and, if there is only one, no other policy. */
  readonly policies?: readonly string[] | undefined;
  readonly onActivity?: (what: string) => void;
  /** Hears what the command goes on without. */
  readonly onWarning?: (message: string) => void;
}

/** A command's caches. It fills only those that it is asked to, by consistent lists, and writes nothing. */
export class Observer implements QuerySource {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  readonly caches: Caches;
  readonly reader: Reader;
  private readonly loads = new Map<object, Promise<void>>();
  private readonly reflectors = new Map<object, { stop(): void }>();
  /** The policies whose works it reads, unless that is all of them. */
  private withWorks: readonly string[] | undefined;
  private changed = false;
  private wake: () => void = () => undefined;
  private readonly timeout = new Debounce(PLAIN_TIMERS, () => this.wake());

  private constructor(
    servers: Servers,
    readonly identity: string,
    discovery: Discovery,
    private readonly options: ObserverOptions,
  ) {
    ({ wds: this.wds, its: this.its } = servers);
    // One who may not read the hub's identity goes by the WDS name alone.
    this.settings = { ...servers.settings, adopt: identity === '' };
    this.caches = new Caches(this, new Catalog(discovery, this.settings.apiGroups));
    this.reader = new Reader(this.wds);
    this.caches.on('profiles', () => this.notice());
    const { policies = [] } = options;
    const [first, ...others] = policies;
    if (first === undefined) return;
    // A field selector cannot name several objects.
    const fieldSelector = others.length === 0 ? `metadata.name=${first.replace(/[\\,=]/g, '\\$&')}` : undefined;
    Object.assign(this.caches.policies.source, { fieldSelector });
    this.narrowWorksTo(policies);
  }

  /** Resolves once the policies are read and compiled. Rejects if they cannot be, since nothing else makes sense. */
  static async open(servers: Servers, options: ObserverOptions = {}): Promise<Observer> {
    const { wds } = servers;
    options.onActivity?.('Reading the API types');
    const [discovery, identity = ''] = await Promise.all([discover(wds), identityOf(wds).catch(ignoring(403))]);
    const observer = new Observer(servers, identity, discovery, options);
    const { policies } = observer.caches;
    await Promise.all([observer.load(policies), observer.loadEnvelopes()]);
    const error = policies.synced ? undefined : policies.failure?.error;
    if (isNotFound(error)) {
      throw new Error(`${wds.server} serves no BindingPolicies. Point --kubeconfig or --context at Bindery's hub.`);
    }
    if (error) throw new Error(`Cannot list BindingPolicies. ${error.message}`);
    return observer;
  }

  /** Says what takes the time, for a progress line. */
  announce(what: string): void {
    this.options.onActivity?.(what);
  }

  /** Resolves when the cache is filled or has failed. Its `failure` says which. */
  load<T extends Cached>(cache: Cache<T>): Promise<void> {
    return obtain(this.loads, cache, () => this.fill(cache, (error) => cache.setHealth(error)));
  }

  /** For a type of Bindery's own whose CRD need not be installed: without it there are no such objects. */
  loadOptional<T extends Cached>(cache: Cache<T>): Promise<void> {
    const health = (error: Error | undefined): void => {
      if (isNotFound(error)) setItems(cache, [], '0');
      cache.setHealth(isNotFound(error) ? undefined : error);
    };
    return obtain(this.loads, cache, () => this.fill(cache, health));
  }

  loadType(type: ResourceType): Promise<void> {
    if (!this.caches.seesType(type)) return Promise.resolve();
    return this.load(this.caches.cacheOf(type) ?? this.caches.addType(type));
  }

  /** Loads what these policies select from: the clusters, their types and, if they read those, the namespaces. */
  async loadFor(policies: readonly CompiledPolicy[]): Promise<void> {
    await Promise.all([
      this.load(this.caches.clusters),
      ...policies.flatMap((policy) => policy.types).map((type) => this.loadType(type)),
      ...(policies.some((policy) => policy.namespaceClass) ? [this.load(this.caches.namespaces)] : []),
    ]);
  }

  /** Loads what the health rules read for objects of these types. It may be called again, as for more types. */
  async loadProfiles(types: readonly ServedType[] = []): Promise<void> {
    const { profiles, catalog } = this.caches;
    const isNew = !profiles.expected && catalog.find(KIND_PROFILES) !== undefined;
    profiles.expected ||= isNew;
    await Promise.all([profiles.expected && this.loadOptional(profiles), profiles.schemas.load(types)]);
    if (!isNew || profiles.failure?.status !== 403) return;
    this.options.onWarning?.(`You may not list KindProfiles, so what depends on them is unknown. ${GRANT_PROFILES}`);
  }

  /** Widens the cache of one policy to all, unless the user may read only some by name. */
  loadOtherPolicies(): Promise<void> {
    const { policies } = this.caches;
    return obtain(this.loads, POLICIES, async () => {
      if (policies.source.fieldSelector === undefined) return;
      if ((await this.wds.currentRevision(POLICIES).catch(ignoring(403))) === undefined) return;
      Object.assign(policies.source, { fieldSelector: undefined });
      await this.reload(policies);
    });
  }

  /** Widens the cache of some policies' works to these policies' too, or to all. */
  async loadWorksOf(policies: readonly string[] | 'all'): Promise<void> {
    const { withWorks } = this;
    if (withWorks === undefined || (policies !== 'all' && policies.every((name) => withWorks.includes(name)))) return;
    await this.loads.get(this.caches.works);
    this.narrowWorksTo(policies === 'all' ? undefined : [...new Set([...withWorks, ...policies])]);
    await this.reload(this.caches.works);
  }

  /** Discovery cannot be watched. If it fails, the types that are known stay. */
  async rediscover(): Promise<void> {
    const discovery = await discover(this.wds).catch(() => undefined);
    const catalog = discovery && new Catalog(discovery, this.settings.apiGroups);
    if (catalog && catalog.signature !== this.caches.catalog.signature) this.caches.setCatalog(catalog);
    await this.loadEnvelopes();
  }

  /** Resolves once a followed cache has changed since the last call, or after `atLatestMs`. */
  async nextChange(atLatestMs?: number): Promise<void> {
    if (atLatestMs !== undefined) this.timeout.schedule(atLatestMs);
    if (!this.changed) await new Promise<void>((resolve) => (this.wake = resolve));
    this.timeout.cancel();
    this.changed = false;
  }

  /** One who may not list them gets the results that a hub without Envelopes would give. */
  private async loadEnvelopes(): Promise<void> {
    const { envelopes, catalog } = this.caches;
    if (this.loads.has(envelopes) || !catalog.find(ENVELOPES)) return;
    envelopes.expected = true;
    await this.loadOptional(envelopes);
    if (envelopes.state !== 'forbidden') return;
    envelopes.expected = false;
    this.options.onWarning?.(`You may not list Envelopes, so the objects in them are left out. ${GRANT_ENVELOPES}`);
  }

  private narrowWorksTo(policies: readonly string[] | undefined): void {
    this.withWorks = policies;
    // A selector that names very many would not fit into a request.
    const names =
      policies === undefined || policies.length > MOST_NAMED ? '' : ` in (${policies.map(shortName).join()})`;
    Object.assign(this.caches.works.source, {
      labelSelector: `${WDS_LABEL}=${this.settings.wdsName},${BINDING_LABEL}${names}`,
    });
  }

  private reload<T extends Cached>(cache: Cache<T>): Promise<void> {
    this.reflectors.get(cache)?.stop();
    this.loads.delete(cache);
    return this.load(cache);
  }

  private notice(): void {
    this.changed = true;
    this.wake();
  }

  private fill<T extends Cached>(cache: Cache<T>, health: (error: Error | undefined) => void): Promise<void> {
    const activity = `Reading ${typeKey(cache.source.type)}`;
    this.announce(activity);
    if (this.options.follow) {
      const wake = (): void => this.notice();
      cache.on('change', wake).on('health', wake);
      const reflector = follow(cache, { health });
      this.reflectors.set(cache, reflector);
      return reflector.settle();
    }
    return listInto(cache, (items) => this.announce(`${activity} (${items})`)).catch((error: unknown) =>
      health(error instanceof Error ? error : new Error(messageOf(error))),
    );
  }
}

/** Fills a cache from one list. `onPage` hears how many items have come so far. */
export async function listInto<T extends Cached>(cache: Cache<T>, onPage?: (items: number) => void): Promise<void> {
  const { client, type, slim, listMetadataOnly: metadataOnly, ...scope } = cache.source;
  const items: T[] = [];
  let revision = '';
  for await (const page of client.list(type, { ...scope, metadataOnly })) {
    items.push(...page.items.map((object) => slim(object)));
    revision = page.resourceVersion;
    onPage?.(items.length);
  }
  setItems(cache, items, revision);
}

/** Makes the cache hold exactly these items. */
export function setItems<T extends Cached>(cache: Cache<T>, items: readonly T[], resourceVersion: string): void {
  const steps = cache.replace(items, { resourceVersion, startedAt: performance.now() });
  while (!steps.next().done);
}
