import { isDeepStrictEqual } from 'node:util';
import { refTo, typeKey, type ObjectRef } from '../../api/identity.js';
import { KIND_PROFILES } from '../../api/kind-profile.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import { NAMESPACES } from '../../api/well-known.js';
import { readProperties } from '../../cache/property-cache.js';
import { isIn } from '../../controllers/reference-cache.js';
import { GRACE_MS } from '../../controllers/transport/render-checks.js';
import type { ServedType } from '../../kube/discovery.js';
import type { Follows, Gap, LiveSource, References, ReferenceSource } from '../../model/dependencies.js';
import { infoOf, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Fact } from '../../model/policy/compiled-policy.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import { matchDependency, referencesIn, type ReferenceFacts } from '../../stages/dependencies/resolve.js';
import { inputsOf } from '../../stages/render/rendering.js';
import { obtain } from '../../util/collections.js';
import { FEW } from '../../verify/live-reads.js';
import type { Manager } from '../feature.js';

type Services = Pick<Manager['services'], 'caches' | 'verifier' | 'wds'>;

/** One type's objects in one namespace, each with its body. */
type Listed = ReadonlyMap<ObjectInfo, Manifest | undefined>;

/** What the caches say, which tells the first round of reads what to ask for. */
interface Cached extends Pick<ReferenceSource, 'referencesIn'> {
  objectsIn(type: ServedType, namespace: string): readonly ObjectInfo[] | Gap;
  bodyOf(object: ObjectInfo): Manifest | undefined;
  render(policy: CompiledPolicy, object: ObjectInfo, cluster: string, source: Manifest): Manifest | Gap;
}

const UNCONFIRMED: Gap = { verdict: 'unknown', message: 'it could not be confirmed' };

/**
 * Answers from consistent reads. A workload that the caches have not seen may refer to the object, so the namespace is
 * listed. Rendering uses the cached transforms, properties, Overrides and profiles, and counts only if reads agree.
 */
export function followsLive(source: LiveSource, services: Services, cached: Cached): Follows {
  const { caches, verifier } = services;
  const asked = new Set<string>();
  const bodies = new Map<ObjectInfo, Manifest | undefined>();
  const known = new Map<CompiledPolicy, Map<string, References>>();
  const confirm = (topic: string, read: () => Promise<boolean>): boolean =>
    source.read(`inputs ${topic}`, () => true, read) === true;

  /** Each is asked even if another has failed, so that one round reads them all. */
  const hasCurrentInputs = (policy: CompiledPolicy, object: ObjectInfo, cluster: string): boolean => {
    const inputs = inputsOf(caches, { policy, object, cluster });
    if ('problem' in inputs) return true;
    const { removals, overrides, properties = overrides?.properties } = inputs;
    const names = [...new Set([policy, overrides?.policy ?? policy].flatMap((each) => each.strategies.overrides))];
    const sameProperties = async (): Promise<boolean> =>
      isDeepStrictEqual(await readProperties(verifier.its, cluster), properties);
    const namespace = refTo(NAMESPACES, '', object.namespace);
    return [
      // A transform that hid a reference may be deleted a moment before its policy.
      !removals.replacing || performance.now() >= removals.since + GRACE_MS,
      confirm(`${typeKey(object)} ${removals.hash}`, () => caches.transforms.confirm(object, removals)),
      properties === undefined || confirm(`of ${cluster} ${JSON.stringify([...properties])}`, sameProperties),
      names.length === 0 || confirm(names.join(), () => caches.overrides.confirm(names, verifier.wds)),
      // The rules of Overrides were chosen by the cached labels.
      overrides === undefined || haveSameLabels(source.facts.cluster(cluster), caches.cluster(cluster)),
      overrides === undefined || haveSameLabels(source.facts.object(namespace), caches.object(namespace)),
    ].every(Boolean);
  };

  /** With a `name`, only that object is read. */
  const objectsIn = (type: ServedType, namespace: string, name?: string): ObjectInfo[] | Gap => {
    const guess = (): Listed | 'unknown' => {
      const objects = cached.objectsIn(type, namespace);
      if ('verdict' in objects) return 'unknown';
      const named = objects.filter((object) => object.name === (name ?? object.name));
      return new Map(named.map((object) => [object, cached.bodyOf(object)]));
    };
    const read = (): Promise<Listed> => list(type, { namespace, name }, source, services);
    const listed = source.read(`list ${typeKey(type)} ${namespace}/${name ?? ''}`, guess, read);
    if (listed === 'unknown') return UNCONFIRMED;
    for (const [object, body] of listed) bodies.set(object, body);
    return [...listed.keys()];
  };

  const facts: ReferenceFacts = {
    ...source.facts,
    profiles: caches.profiles,
    objectsIn,
    rendered: (policy, object, cluster) => {
      const body = bodies.get(object);
      const isCurrent = hasCurrentInputs(policy, object, cluster);
      return body && isCurrent ? cached.render(policy, object, cluster, body) : UNCONFIRMED;
    },
  };

  /** One user proves that an object is used, and for a few objects it costs less to read those than to list them all. */
  const isUsedAsCached = (policy: CompiledPolicy, ref: ObjectRef, cluster: string): boolean => {
    if (asked.add(ref.key).size > FEW) return false;
    const { used } = cached.referencesIn(caches.policy(policy.name), ref.namespace, cluster);
    const user = used.get(ref.key)?.users[0];
    if (user === undefined) return false;
    // A ServiceAccount may have followed a workload in its turn.
    const users = [user, ...(used.get(user.key)?.users.slice(0, 1) ?? [])];
    const ofUsers: ReferenceFacts['objectsIn'] = (type, namespace) => {
      const named = users.find((each) => isIn(each, type, namespace));
      return named ? objectsIn(type, namespace, named.name) : [];
    };
    const references = referencesIn(policy, ref.namespace, cluster, { ...facts, objectsIn: ofUsers });
    return matchDependency(policy, ref, references, facts) === 'yes';
  };

  const match: Follows = (policy, ref, cluster) => {
    if (isUsedAsCached(policy, ref, cluster)) return 'yes';
    const ofPolicy = obtain(known, policy, () => new Map<string, References>());
    const read = (): References => referencesIn(policy, ref.namespace, cluster, facts);
    return matchDependency(policy, ref, obtain(ofPolicy, `${ref.namespace}/${cluster}`, read), facts);
  };

  return (policy, ref, cluster) => {
    if (!caches.sees(ref)) return 'unknown';
    const hasProfiles = !caches.profiles.synced || confirm('profiles', () => sameProfiles(services));
    const verdict = match(policy, ref, cluster);
    return hasProfiles ? verdict : 'unknown';
  };
}

function haveSameLabels(live: Fact<ObjectInfo>, cached: Fact<ObjectInfo>): boolean {
  if (typeof live === 'string' || typeof cached === 'string') return live === 'absent' && cached === 'absent';
  return isDeepStrictEqual(live.labels, cached.labels);
}

async function list(
  type: ServedType,
  { namespace, name }: { namespace: string; name: string | undefined },
  source: LiveSource,
  { caches, verifier }: Services,
): Promise<Listed> {
  const found = new Map<string, [ObjectInfo, Manifest | undefined]>();
  const plain = async (): Promise<KubeObject[]> => {
    if (caches.catalog.find(type) === undefined) return [];
    if (name === undefined) return verifier.wds.inNamespace(type, namespace);
    const object = await verifier.wds.get(type, { namespace, name });
    return object ? [object] : [];
  };
  for (const whole of await plain()) {
    const object = infoOf(type, whole.metadata, whole.type);
    found.set(object.key, [object, prepare(whole)]);
  }
  const wrapped = await source.wrapped();
  for (const [key, [holder]] of wrapped === 'forbidden' ? [] : wrapped.holders) {
    if (holder === undefined || !isIn(holder.object, type, namespace)) continue;
    const { object } = holder;
    if (object.name !== (name ?? object.name)) continue;
    const isSound = wrapped !== 'forbidden' && !wrapped.faulty.has(key);
    const whole = isSound ? await verifier.wds.getWorkload(object, caches.catalog, {}) : undefined;
    found.set(key, [object, whole?.metadata.resourceVersion === object.resourceVersion ? prepare(whole) : undefined]);
  }
  return new Map(found.values());
}

async function sameProfiles({ caches: { profiles }, wds }: Services): Promise<boolean> {
  if (profiles.failure?.status === 404) return profiles.items.size === 0;
  const textOf = (all: { uid: string; generation?: number | undefined }[]): string =>
    all
      .map(({ uid, generation }) => `${uid}/${generation}`)
      .sort()
      .join();
  const before = textOf([...profiles.items.values()]);
  const listed: Metadata[] = [];
  for await (const { metadata } of wds.listItems(KIND_PROFILES, { metadataOnly: true })) listed.push(metadata);
  return textOf(listed) === before;
}
