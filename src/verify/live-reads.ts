import { refTo, typeKey, type ObjectRef } from '../api/identity.js';
import type { Labels, Metadata } from '../api/object.js';
import { POLICY_STATES, type PolicyState, type PolicyStateSpec } from '../api/policy-state.js';
import type { Binding, BindingPolicy } from '../api/policy.js';
import { BINDINGS, CLUSTERS, IDENTITY_NAMESPACE, NAMESPACES, POLICIES, WORKS } from '../api/well-known.js';
import type { Caches } from '../cache/caches.js';
import type { Reader } from '../cache/reader.js';
import { messageOf } from '../kube/errors.js';
import { compareRevisions } from '../kube/revision.js';
import { travelsOnlyWrapped, type Catalog } from '../model/catalog.js';
import { followsType, type Follows, type LiveSource } from '../model/dependencies.js';
import { factOf, type Wrapping } from '../model/envelope/wrapped-objects.js';
import type { FleetFacts } from '../model/facts.js';
import { infoOf, isSecret, needsWholeObject, type ObjectInfo } from '../model/object-info.js';
import { compile, isLive } from '../model/policy/compile.js';
import type { CompiledPolicy, Fact } from '../model/policy/compiled-policy.js';
import { compilePolicy, versionOf } from '../model/policy/from-policy.js';
import { prepare, type Manifest } from '../model/work/manifest.js';
import { parseWork, type Work } from '../model/work/work.js';
import { obtain } from '../util/collections.js';
import { readWrapped } from './live-envelopes.js';
import type { OwnCrds } from './own-crds.js';

// Up to this many objects count as a single change, and are read ahead of bulk work.
export const FEW = 8;

/** One fact: guessed from the caches at first, then read. */
interface LiveRead<T> {
  value: T | 'unknown';
  state: 'guessed' | 'moved' | 'firm';
  /** Objects are read first. Context is read after them, and is firm only if it has not moved. */
  readonly role: 'object' | 'context';
  /** The guess has no version, so a read that agrees does not show that it held meanwhile. It is read ahead, too. */
  readonly isUnversioned?: boolean;
  readonly read: () => Promise<T>;
  readonly versionOf: (value: T) => string;
}

/** Policies, or Bindings, that the cache is wrong about, by name: what each compiles to, or undefined if it is gone. */
type PolicyChanges = Map<string, CompiledPolicy | undefined>;

const infoVersion = (fact: Fact<ObjectInfo> | Wrapping): string =>
  typeof fact === 'string' ? fact : fact.resourceVersion;

const changesVersion = (changes: PolicyChanges): string =>
  [...changes].map(([name, policy]) => `${name} ${policy?.version}`).join();

const isLiveMetadata = (metadata: Metadata): boolean => isLive({ metadata });

/** Compares a cache with a consistent list, and has `read` compile each listed object that is new or has changed. */
async function changesBetween(
  cached: readonly Metadata[],
  listed: readonly Metadata[],
  read: (name: string) => Promise<CompiledPolicy | undefined>,
): Promise<PolicyChanges> {
  const unlisted = new Map(cached.map((metadata) => [metadata.name, metadata]));
  const outdated = listed.filter((metadata) => {
    const known = unlisted.get(metadata.name);
    unlisted.delete(metadata.name);
    if (known?.resourceVersion === metadata.resourceVersion && known.uid === metadata.uid) return false;
    return known === undefined || versionOf(known) !== versionOf(metadata);
  });
  const changed = await Promise.all(outdated.map(async ({ name }) => [name, await read(name)] as const));
  return new Map([...[...unlisted.keys()].map((name) => [name, undefined] as const), ...changed]);
}

/** What live reads use of the `Verifier`. */
interface Readers {
  readonly wds: Reader;
  readonly its: Reader;
  readonly ownCrds: OwnCrds;
  onIdentityRead(annotations: Labels | undefined): void;
  wentBack(): void;
}

/** The facts that one confirmation depends on. */
export class LiveReads {
  error: string | undefined;
  private readonly readings = new Map<string, LiveRead<never>>();
  private readonly bodies = new WeakMap<ObjectInfo, Manifest>();
  private readonly catalog: Catalog;
  private objectCount = 0;
  /** This round's list of the Envelopes, which serves every object. */
  private wrapped: ReturnType<typeof readWrapped> | undefined;

  constructor(
    private readonly verifier: Readers,
    private readonly caches: Caches,
    private readonly identity: string,
    private readonly withBodies: boolean,
  ) {
    this.catalog = caches.catalog;
  }

  get complete(): boolean {
    return [...this.readings.values()].every((reading) => reading.state === 'firm');
  }

  /** `guess` notes what is asked for and answers with the best at hand. `strict` answers only with what is firm. */
  facts(mode: 'guess' | 'strict'): ConfirmedFacts {
    const valueOf = <T>(reading: LiveRead<T>): T | 'unknown' =>
      mode === 'guess' || reading.state === 'firm' ? reading.value : 'unknown';
    const object = (ref: ObjectRef): Fact<ObjectInfo> => {
      if (!this.caches.sees(ref)) return 'unknown';
      const wrapping = isSecret(ref) ? 'none' : valueOf(this.wrapping(ref));
      const plain = (): Fact<ObjectInfo> => (travelsOnlyWrapped(ref) ? 'absent' : valueOf(this.object(ref)));
      return wrapping === 'unknown' ? wrapping : factOf(wrapping, plain);
    };
    const source = (): LiveSource => ({
      facts,
      read: (key, guess, read) =>
        valueOf(this.reading(key, () => ({ value: guess(), role: 'object', versionOf: () => '', read }))),
      wrapped: () => (this.wrapped ??= readWrapped(this.verifier.wds, this.caches, this.catalog)),
    });
    let follows: Follows | undefined;
    const facts: ConfirmedFacts = {
      catalog: this.catalog,
      object,
      cluster: (name) => valueOf(this.cluster(name)),
      policy: (name) => valueOf(this.policy(name)),
      body: (ref) => {
        const info = object(ref);
        return typeof info !== 'string' && mode === 'strict' ? this.bodies.get(info) : undefined;
      },
      policiesFor: (ref) => {
        const info = object(ref);
        if (info === 'absent') return [];
        // On a busy hub some policy is always being edited, so these lists need not hold still. The last read serves.
        const latest = ({ value, state }: LiveRead<PolicyChanges>): PolicyChanges | 'unknown' =>
          mode === 'strict' && state === 'guessed' ? 'unknown' : value;
        const [policies, bindings] = [latest(this.policyChanges()), latest(this.bindingChanges())];
        if (policies === 'unknown' || bindings === 'unknown') return 'unknown';
        const namespace = ref.namespace === '' ? 'absent' : object(refTo(NAMESPACES, '', ref.namespace));
        const cached = [...this.caches.policiesMatching(ref, info, namespace)];
        const unchanged = cached.filter(({ source, name }) => !(source === 'binding' ? bindings : policies).has(name));
        return [...unchanged, ...[...policies.values(), ...bindings.values()].filter((policy) => policy !== undefined)];
      },
      placementOf: (policy, cluster) => policy.matchCluster(cluster, facts),
      stateOf: (policy) => valueOf(this.state(policy)),
      follows: (policy, ref, cluster) => {
        if (!followsType(policy, ref)) return 'no';
        follows ??= this.caches.references?.followsLive?.(source());
        return follows?.(policy, ref, cluster) ?? 'unknown';
      },
      worksOf: (binding, cluster, objectKey) => {
        const cached = this.caches.worksOf(binding, cluster, objectKey);
        if (cached === 'unknown') return cached;
        const works = cached.map((work) => valueOf(this.work(work)));
        return works.includes('unknown') ? 'unknown' : works.filter((work) => typeof work !== 'string');
      },
      knownCarriers: (objectKey, cluster, only) =>
        this.caches
          .knownCarriers(objectKey, cluster)
          .filter(({ key }) => key === (only ?? key))
          .map((cached) => valueOf(this.work(cached)))
          .filter((work) => typeof work !== 'string'),
    };
    return facts;
  }

  async readAll(): Promise<void> {
    const all = [...this.readings.values()];
    const ahead = all.filter(({ isUnversioned, state }) => isUnversioned && state === 'guessed');
    this.wrapped = undefined;
    await Promise.all(ahead.map((reading) => this.refresh(reading)));
    await Promise.all(all.filter(({ role }) => role === 'object').map((reading) => this.refresh(reading)));
    this.wrapped = undefined;
    const context = all.filter(({ role }) => role === 'context').map((reading) => this.refresh(reading));
    const [wrongHub] = await Promise.all([this.checkIdentity(), ...context]);
    if (wrongHub === undefined) return;
    this.error = wrongHub;
    for (const reading of all) Object.assign(reading, { value: 'unknown', state: 'firm' });
  }

  private async refresh<T>(reading: LiveRead<T>): Promise<void> {
    const before = reading.value;
    try {
      const value = await reading.read();
      const unchanged = before !== 'unknown' && reading.versionOf(before) === reading.versionOf(value);
      Object.assign(reading, { value, state: reading.role === 'object' || unchanged ? 'firm' : 'moved' });
    } catch (error) {
      this.error ??= messageOf(error);
      Object.assign(reading, { value: 'unknown', state: 'firm' });
    }
  }

  /** Returns an error unless this is still the same hub. An empty one at its address would say that all is gone. */
  private async checkIdentity(): Promise<string | undefined> {
    try {
      const found = await this.verifier.wds.get(NAMESPACES, { name: IDENTITY_NAMESPACE }, { metadataOnly: true });
      if (found?.metadata.uid !== this.identity) return 'The WDS is no longer the hub that it was.';
      // It carries the stored hold, which this replica's watch may not have shown yet.
      this.verifier.onIdentityRead(found.metadata.annotations);
      return undefined;
    } catch (error) {
      return messageOf(error);
    }
  }

  private reading<T>(key: string, make: () => Omit<LiveRead<T>, 'state'>): LiveRead<T> {
    const readings = this.readings as unknown as Map<string, LiveRead<T>>;
    return obtain(readings, key, () => ({ ...make(), state: 'guessed' }));
  }

  /**
   * A move creates one of the plain object and the Envelope, and then deletes the other. Read once each, both could be
   * found absent: the plain one before it comes, and the Envelope after it has gone. So the Envelope is context. A late
   * cache may never have seen it, so only a read can say that there was none before the plain object was read.
   */
  private wrapping(ref: ObjectRef): LiveRead<Wrapping> {
    const { caches, catalog, verifier } = this;
    return this.reading(`wrapping ${ref.key}`, () => ({
      value: caches.envelopes.wrappingOf(ref),
      isUnversioned: typeof caches.envelopes.wrappingOf(ref) === 'string',
      role: 'context',
      versionOf: infoVersion,
      read: async () => {
        const wrapped = await (this.wrapped ??= readWrapped(verifier.wds, caches, catalog));
        const found = wrapped === 'forbidden' ? caches.envelopes.whenForbidden(ref) : wrapped.wrappingOf(ref);
        if (typeof found === 'string' || !this.withBodies) return found;
        const body = await verifier.wds.getWorkload(found, catalog, {});
        if (body?.metadata.resourceVersion === found.resourceVersion) this.bodies.set(found, prepare(body));
        return found;
      },
    }));
  }

  /** The hub's own object. `asked` may be a wrapped one, so only its identity is used. */
  private object(asked: ObjectRef): LiveRead<ObjectInfo | 'absent'> {
    return this.reading(asked.key, () => {
      const ref = refTo(asked, asked.namespace, asked.name);
      this.objectCount += 1;
      return {
        value: this.caches.plainObject(ref),
        role: typeKey(ref) === 'namespaces' ? 'context' : 'object',
        versionOf: infoVersion,
        read: async () => {
          const cached = this.caches.plainObject(ref);
          const options = { metadataOnly: !this.withBodies && !needsWholeObject(ref), bulk: this.objectCount > FEW };
          const found = await this.verifier.wds.getWorkload(ref, this.catalog, options);
          const type = this.catalog.find(ref);
          if (found === undefined || type === undefined) return 'absent';
          if (compareRevisions(found.metadata.resourceVersion, infoVersion(cached)) < 0) this.verifier.wentBack();
          const info = infoOf(type, found.metadata, found.type);
          if (this.withBodies) this.bodies.set(info, prepare(found));
          return info;
        },
      };
    });
  }

  private cluster(name: string): LiveRead<ObjectInfo | 'absent'> {
    return this.reading(`cluster ${name}`, () => ({
      value: this.caches.cluster(name),
      role: 'context',
      versionOf: infoVersion,
      read: async () => {
        const found = name === '' ? undefined : await this.verifier.its.get(CLUSTERS, { name }, { metadataOnly: true });
        if (!isLive(found)) await this.verifier.ownCrds.vouchFor(CLUSTERS);
        return found ? infoOf(CLUSTERS, found.metadata) : 'absent';
      },
    }));
  }

  private policy(name: string): LiveRead<CompiledPolicy> {
    return this.reading(`policy ${name}`, () => ({
      value: this.caches.policy(name),
      role: 'context',
      versionOf: (compiled) => compiled.version,
      read: async () => {
        const { desiredSource } = this.caches;
        const { wds, ownCrds } = this.verifier;
        const policy = await wds.get<BindingPolicy>(POLICIES, { name });
        const binding = isLive(desiredSource.managed(policy)) ? undefined : await wds.get<Binding>(BINDINGS, { name });
        const { desired } = compile(name, { policy, binding }, desiredSource, this.catalog);
        if (desired.source === 'none') await Promise.all([POLICIES, BINDINGS].map((type) => ownCrds.vouchFor(type)));
        return desired;
      },
    }));
  }

  private state(policy: CompiledPolicy): LiveRead<PolicyStateSpec | 'absent'> {
    const { name, uid } = policy;
    return this.reading(`state ${name} ${uid}`, () => ({
      value: this.caches.stateOf(policy),
      role: 'context',
      // Its timers change all the time, and no removal depends on them.
      versionOf: (spec) =>
        spec === 'absent' ? spec : JSON.stringify([spec.decision, spec.rollout?.stable, spec.removing]),
      read: async () => {
        const spec = (await this.verifier.wds.get<PolicyState>(POLICY_STATES, { name }))?.spec;
        return spec?.policyUid === uid ? spec : 'absent';
      },
    }));
  }

  /** The policy that an object moves to may be newer than this replica's cache. */
  private policyChanges(): LiveRead<PolicyChanges> {
    const { caches, verifier } = this;
    return this.changes('policies', async () => {
      const listed = await verifier.wds.policies(caches.policies.items.size);
      const cached = [...caches.policies.items.values()].map(({ metadata }) => metadata);
      return changesBetween(cached, listed.filter(isLiveMetadata), async (name) => {
        const policy = await verifier.wds.get<BindingPolicy>(POLICIES, { name });
        return isLive(policy) ? compilePolicy(policy, this.catalog) : undefined;
      });
    });
  }

  /** So may a Binding that says what is desired: one written by hand, or by another binding controller. */
  private bindingChanges(): LiveRead<PolicyChanges> {
    const { caches, verifier } = this;
    const { bindings, policies, desiredSource } = caches;
    const isInput = (metadata: Metadata): boolean => isLiveMetadata(metadata) && desiredSource.isInput(metadata);
    return this.changes('bindings', async () => {
      const listed = await verifier.wds.bindings(bindings.items.size);
      const cached = [...bindings.items.values()].map(({ metadata }) => metadata);
      return changesBetween(cached.filter(isInput), listed.filter(isInput), async (name) => {
        const binding = await verifier.wds.get<Binding>(BINDINGS, { name });
        const { desired } = compile(name, { policy: policies.items.get(name), binding }, desiredSource, this.catalog);
        return desired.source === 'binding' ? desired : undefined;
      });
    });
  }

  private changes(key: string, read: () => Promise<PolicyChanges>): LiveRead<PolicyChanges> {
    const value: PolicyChanges = new Map();
    return this.reading(key, () => ({ value, role: 'context', versionOf: changesVersion, read }));
  }

  private work(cached: Work): LiveRead<Work | 'absent'> {
    return this.reading(`work ${cached.key}`, () => ({
      value: cached,
      role: 'object',
      versionOf: () => '',
      read: async () => {
        const found = await this.verifier.its.get(WORKS, { namespace: cached.cluster, name: cached.name });
        const work = found && parseWork(found, this.catalog);
        return work && this.caches.works.isOurs(work) ? work : 'absent';
      },
    }));
  }
}

export interface ConfirmedFacts extends FleetFacts {
  /** The body of the version that `object` gave, if bodies were asked for. */
  body(ref: ObjectRef): Manifest | undefined;
}
