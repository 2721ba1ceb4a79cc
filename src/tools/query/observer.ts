import { pino } from 'pino';
import { typeKey } from '../../api/identity.js';
import { BINDING_LABEL, WDS_LABEL } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import type { Cache, Cached } from '../../cache/cache.js';
import { follow } from '../../cache/follow.js';
import { Hub } from '../../hub/hub.js';
import type { KubeClient } from '../../kube/client.js';
import { discover } from '../../kube/discovery.js';
import { ApiError, isNotFound, messageOf } from '../../kube/errors.js';
import { identityOf } from '../../kube/identity.js';
import { Catalog } from '../../model/catalog.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Settings } from '../../model/settings.js';
import { shortName } from '../../model/work/names.js';
import { obtain } from '../../util/collections.js';

export interface Servers {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
}

export interface ObserverOptions {
  /** Keep the caches up to date by watches. Without it each is listed once. */
  readonly follow?: boolean;
  /** Read no other policy, and no other policy's works. */
  readonly policy?: string;
  readonly onActivity?: (what: string) => void;
}

/** A Hub for a command: it reads what it is asked to, by consistent lists, and writes nothing. */
export class Observer {
  private readonly loads = new Map<object, Promise<void>>();
  private changed = false;
  private wake: () => void = () => undefined;

  private constructor(
    readonly hub: Hub,
    private readonly options: ObserverOptions,
  ) {
    const { policy } = options;
    if (policy === undefined) return;
    Object.assign(hub.policies.source, { fieldSelector: `metadata.name=${policy.replace(/[\\,=]/g, '\\$&')}` });
    const labelSelector = `${WDS_LABEL}=${hub.settings.wdsName},${BINDING_LABEL}=${shortName(policy)}`;
    Object.assign(hub.works.source, { labelSelector });
  }

  /** Resolves once the policies are read and compiled. Rejects if they cannot be, since nothing else makes sense. */
  static async open({ wds, its, settings }: Servers, options: ObserverOptions = {}): Promise<Observer> {
    options.onActivity?.('Reading the API types');
    const [discovery, identity] = await Promise.all([discover(wds), identityOf(wds).catch(unlessForbidden)]);
    const hub = new Hub({
      wds,
      its,
      // One who may not read the hub's identity goes by the WDS name alone.
      settings: { ...settings, adopt: identity === '' },
      identity,
      itsIdentity: identity,
      catalog: new Catalog(discovery, settings.apiGroups),
      log: pino({ enabled: false }),
    });
    const observer = new Observer(hub, options);
    await observer.load(hub.policies);
    const error = hub.policies.synced ? undefined : hub.policies.failure?.error;
    if (isNotFound(error)) {
      throw new Error(`${wds.server} serves no BindingPolicies. Point --kubeconfig or --context at Bindery's hub.`);
    }
    if (error) throw new Error(`Cannot list BindingPolicies. ${error.message}`);
    observer.compile();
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
    return obtain(this.loads, cache, () =>
      this.fill(cache, (error) => {
        if (isNotFound(error)) take(cache, [], '0');
        cache.setHealth(isNotFound(error) ? undefined : error);
      }),
    );
  }

  loadType(type: ResourceType): Promise<void> {
    if (!this.hub.seesType(type)) return Promise.resolve();
    return this.load(this.hub.cacheOf(type) ?? this.hub.addType(type));
  }

  /** What it takes to judge these claims: the clusters, their types and, if they read those, the namespaces. */
  async loadFor(policyIndex: readonly CompiledPolicy[]): Promise<void> {
    await Promise.all([
      this.load(this.hub.clusters),
      ...policyIndex.flatMap((policy) => policy.types).map((type) => this.loadType(type)),
      ...(policyIndex.some((policy) => policy.namespaceClass) ? [this.load(this.hub.namespaces)] : []),
    ]);
  }

  compile(): void {
    compilePolicies(this.hub);
  }

  /** Discovery cannot be watched. If it fails, the types that are known stay. */
  async rediscover(): Promise<void> {
    const { hub } = this;
    const discovery = await discover(hub.wds).catch(() => undefined);
    const catalog = discovery && new Catalog(discovery, hub.settings.apiGroups);
    if (catalog === undefined || catalog.signature === hub.catalog.signature) return;
    hub.setCatalog(catalog);
  }

  /** Resolves once a followed cache has changed since the last call, or after `atLatestMs`. */
  async nextChange(atLatestMs?: number): Promise<void> {
    if (!this.changed) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        if (atLatestMs !== undefined) timer = setTimeout(resolve, atLatestMs).unref();
      });
      clearTimeout(timer);
    }
    this.changed = false;
  }

  private async fill<T extends Cached>(cache: Cache<T>, health: (error: Error | undefined) => void): Promise<void> {
    const { client, type, slim, listMetadataOnly: metadataOnly, ...scope } = cache.source;
    this.announce(`Reading ${typeKey(type)}`);
    if (this.options.follow) {
      const wake = (): void => {
        this.changed = true;
        this.wake();
      };
      cache.on('change', wake).on('health', wake);
      return follow(cache, { health }).settle();
    }
    try {
      const items: T[] = [];
      let revision = '';
      for await (const page of client.list(type, { ...scope, metadataOnly })) {
        items.push(...page.items.map((object) => slim(object)));
        revision = page.resourceVersion;
        this.announce(`Reading ${typeKey(type)} (${items.length})`);
      }
      take(cache, items, revision);
    } catch (error) {
      health(error instanceof Error ? error : new Error(messageOf(error)));
    }
  }
}

/** Brings the claims up to date with the cached policies and Bindings. */
export function compilePolicies({ policyIndex, policies, bindings, catalog }: Hub): void {
  for (const name of new Set([...policyIndex.names(), ...policies.items.keys(), ...bindings.items.keys()])) {
    policyIndex.update(name, { policy: policies.items.get(name), binding: bindings.items.get(name) }, catalog);
  }
}

/** Makes the cache hold exactly these items. */
export function take<T extends Cached>(cache: Cache<T>, items: readonly T[], resourceVersion: string): void {
  const steps = cache.replace(items, { resourceVersion, startedAt: performance.now() });
  while (!steps.next().done);
}

function unlessForbidden(error: unknown): string {
  if (error instanceof ApiError && error.status === 403) return '';
  throw error;
}
