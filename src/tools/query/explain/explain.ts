import { ENVELOPES } from '../../../api/envelope.js';
import { describe, isPossibleName, refTo, typeKey, type ObjectRef } from '../../../api/identity.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { NAMESPACES } from '../../../api/well-known.js';
import type { AnyCache } from '../../../cache/cache.js';
import type { CacheReader, Caches } from '../../../cache/caches.js';
import { Reader } from '../../../cache/reader.js';
import { suspendedDeletionMessage } from '../../../controllers/policy/suspension.js';
import { messageOf } from '../../../kube/errors.js';
import { infoOf, needsWholeObject, type ObjectInfo } from '../../../model/object-info.js';
import { isLive } from '../../../model/policy/compile.js';
import type { Fact, Facts } from '../../../model/policy/compiled-policy.js';
import { compilePolicy, MAX_OWNER_DEPTH } from '../../../model/policy/from-policy.js';
import type { Work } from '../../../model/work/work.js';
import { count, quote, someOf } from '../../../util/text.js';
import { Contents } from '../contents.js';
import { whoRefers } from '../dependencies.js';
import type { FeatureExplanation, QuerySource, Stage } from '../feature.js';
import { loadFeatures } from '../features.js';
import { loadHealthInputs } from '../health.js';
import { reportedProblems } from '../reported.js';
import { isStaged, loadRollouts } from '../rollout/access.js';
import { cachesWith, gapsIn, withObjects, type DeliveryCaches } from '../views.js';
import { clustersLeftOn, leftDataStage, readFollowing, type Following } from './following.js';
import { healthStage } from './health-stage.js';
import { effectsOf, overrideStages, type RuleEffect } from './overrides.js';
import { isHeldByFreeze, ownerOf, reasonAbout, whyNeverSelected, whyNotCluster } from './reasons.js';
import { rolloutStages } from './rollout-stage.js';
import { bindingStage, leftoverStage, workStages } from './stages.js';

export interface Query {
  readonly type: ResourceType;
  /** Ignored for a cluster-scoped type. */
  readonly namespace: string;
  readonly name: string;
  readonly cluster?: string;
}

export interface PolicyVerdict {
  readonly name: string;
  /** Whether it selects the object or follows it as a dependency, for whichever clusters. */
  readonly selected: boolean;
  readonly reasons: string[];
  /** Where it sends the object. */
  readonly clusters: string[];
  /** For a policy that selects or may select the object: what is wrong with it. */
  readonly problems: string[];
  /** If it sends the object only as a dependency: the objects that refer to it. */
  readonly dependencyOf?: string[];
}

export interface ClusterPath {
  readonly name: string;
  readonly stages: Stage[];
  /** Null if the object has gone all the way, whatever its health. */
  readonly stopsAt: Stage['stage'] | null;
  /** The rules of Overrides that apply to it there, in their order. Absent if none does. */
  readonly overrides?: readonly RuleEffect[];
}

export interface Explanation {
  readonly object: { group: string; resource: string; kind: string; namespace: string; name: string; exists: boolean };
  /** The Envelope that holds the object, if one does. */
  readonly envelope?: string;
  readonly summary: string;
  /** Those that select it come first, then the nearest. */
  readonly policies: PolicyVerdict[];
  readonly clusters: ClusterPath[];
  /** What could not be read. */
  readonly unknown: string[];
}

/** One object with all that its selection rests on. */
interface LiveObject {
  readonly ref: ObjectRef;
  /** Both are undefined if the hub has no such object. */
  readonly info: ObjectInfo | undefined;
  readonly body: KubeObject | undefined;
  readonly facts: Facts;
  /** What is wrong with its Envelopes, if that keeps it as it was delivered. */
  readonly frozen?: string | undefined;
  /** What could not be read. */
  readonly unknown: readonly string[];
}

const HEALTH_WORDS = { stopped: 'has failed', waiting: 'is progressing', unknown: 'is of unknown health' };

interface Subject extends LiveObject {
  readonly following: ReadonlyMap<string, Following>;
}

/** Reads the object afresh, and says which policies send it where. Its `caches` know that version of the object. */
export async function readSubject(
  source: QuerySource,
  { type, namespace, name, cluster }: Query,
): Promise<{ live: Subject; policies: PolicyVerdict[]; caches: Caches }> {
  if (type.namespaced && !isPossibleName(namespace)) throw new Error(`${quote(namespace)} is not a namespace.`);
  const ref = refTo(type, type.namespaced ? namespace : '', name);
  const [read, following] = await Promise.all([readLiveObject(source, type, ref), readFollowing(source, ref)]);
  const gaps = [...following.values()].flatMap(({ unknown }) => unknown);
  const live = { ...read, following, unknown: [...new Set([...read.unknown, ...gaps])] };
  const object = (wanted: ObjectRef): Fact<ObjectInfo> => {
    const fact = live.facts.object(wanted);
    return fact === 'unknown' ? source.caches.object(wanted) : fact;
  };
  const policies = verdictsOn(source.caches, live, cluster);
  const selecting = policies.flatMap((each) => (each.selected ? source.caches.policy(each.name) : []));
  await loadRollouts(source, selecting);
  return { live, policies, caches: cachesWith(source.caches, { object }) };
}

/** An object's way from the policies to the members. It reads the object afresh, and does not cache it. */
export async function explain(source: QuerySource, query: Query): Promise<Explanation> {
  const { type, name, cluster } = query;
  const { live, policies, caches } = await readSubject(source, query);
  const { ref, following } = live;
  const former = [...holdersOf(caches, ref.key), ...clustersLeftOn(caches, ref)];
  const names = cluster ? [cluster] : [...policies.flatMap(({ clusters }) => clusters), ...former];
  const ofFeatures: FeatureExplanation[] = [];
  const isSelected = policies.some(({ selected }) => selected);
  const carriers = names.flatMap((name) => caches.works.carriers(ref.key, name));
  await loadRollouts(
    source,
    carriers.map(({ binding }) => caches.policy(binding)),
  );
  // A dependency that is no longer used stays until its former users are healthy.
  const isFollowed = ({ binding }: Work): boolean => following.has(binding);
  const beside = carriers.filter(isFollowed).flatMap((work) => caches.works.inCluster(work.cluster));
  // A rollout waits for the health of all of a policy's objects.
  const staged = policies.filter((each) => each.selected && isStaged(caches, caches.policy(each.name)));
  beside.push(...staged.flatMap((each) => each.clusters.flatMap((name) => caches.works.inMailbox(each.name, name))));
  if (carriers.length + beside.length > 0) await loadHealthInputs(source, [...carriers, ...beside]);
  if (live.info && isSelected) {
    for (const feature of await loadFeatures()) ofFeatures.push(await feature.explain(source, live.info, live.facts));
  }
  const contents = new Contents(caches);
  if (live.info) contents.setBody(live.info, live.body);
  const paths = (): ClusterPath[] =>
    pathsTo([...new Set(names)].sort(), { caches, contents }, live, policies, ofFeatures);
  let clusters = paths();
  // Only a rendering finds out which merge keys must be read.
  if (contents.wantsBodies) clusters = await contents.readWanted(new Reader(source.wds)).then(paths);
  const { group, resource } = ref;
  const { envelopes } = caches;
  const needed: AnyCache[] = [caches.policies, caches.clusters, caches.bindings, caches.works];
  if (envelopes.isNeeded || envelopes.state === 'forbidden') needed.push(envelopes);
  return {
    object: { group, resource, kind: type.kind, namespace: ref.namespace, name, exists: live.info !== undefined },
    ...(live.info?.envelope !== undefined && { envelope: live.info.envelope }),
    summary: `${describe(ref)} ${isSelected ? outcomeOf(clusters) : whyUnselected(live, policies)}.`,
    policies,
    clusters,
    unknown: [...live.unknown, ...gapsIn(caches, needed)],
  };
}

/** A query for an Envelope asks about the object that it holds. Throws the cause if it holds none that can be named. */
export function throughEnvelope({ envelopes, catalog }: CacheReader<'envelopes' | 'catalog'>, query: Query): Query {
  const placement = typeKey(query.type) === typeKey(ENVELOPES) ? envelopes.wrapped.placementOf(query.name) : undefined;
  if (placement?.error !== undefined) throw new Error(`Envelope ${query.name} is not delivered. ${placement.error}`);
  const object = placement?.object;
  const type = object && (catalog.find(object) ?? catalog.findWrapped(object));
  if (!object || !type) return query;
  const { namespace, name } = object;
  return { ...query, type: { ...type, namespaced: namespace !== '' }, namespace, name };
}

/** The same explanation with other paths, and the summary that follows from them. */
export function withPaths(explanation: Explanation, clusters: ClusterPath[]): Explanation {
  const { object, policies } = explanation;
  if (!policies.some(({ selected }) => selected)) return { ...explanation, clusters };
  const summary = `${describe(refTo(object, object.namespace, object.name))} ${outcomeOf(clusters)}.`;
  return { ...explanation, summary, clusters };
}

function verdictsOn(caches: DeliveryCaches, live: Subject, cluster?: string): PolicyVerdict[] {
  const { ref, info, facts, frozen } = live;
  const ofPolicies = [...caches.policies.items.values()].map((policy) => {
    const { name } = policy.metadata;
    const following = live.following.get(name);
    const idle = { name, selected: false, clusters: [], problems: [], distance: Infinity };
    if (frozen !== undefined) return { ...idle, reasons: ['it cannot be judged until its Envelope is mended'] };
    if (info === undefined) return { ...idle, reasons: ['the hub has no such object'] };
    if (policy.metadata.deletionTimestamp !== undefined) {
      const suspended = suspendedDeletionMessage(caches, name);
      return { ...idle, reasons: ['the policy is being deleted'], problems: suspended ? [suspended] : [] };
    }
    // If another controller resolves the policy, the caches have compiled its Binding, which gives no reasons.
    const cached = caches.policy(name);
    const compiled = cached.source === 'policy' ? cached : compilePolicy(policy, caches.catalog);
    const { verdict } = compiled.matchObject(ref, facts);
    const { reasons, distance } = reasonAbout(policy, compiled, info, facts);
    const users = [...(following?.users.values() ?? [])].flat();
    const selected = verdict === 'yes' || users.length > 0;
    const clusters = [...(verdict === 'yes' ? caches.destinationsOf(compiled) : (following?.users.keys() ?? []))];
    // Why no clause selects a dependency would only distract from why it is sent.
    if (users.length > 0) reasons.length = 0;
    if (verdict !== 'yes') reasons.push(...(following?.reasons ?? []));
    if (cluster) reasons.push(...whyNotCluster(policy, cluster, facts));
    else if (selected && clusters.length === 0 && caches.clusters.synced)
      reasons.push('spec.clusterSelectors match no cluster');
    const isUninvolved = verdict === 'no' && !selected;
    const problems = isUninvolved ? [] : [...compiled.problems, ...reportedProblems(policy, compiled.problems)];
    const dependencyOf = users.length > 0 && { dependencyOf: [...new Set(users.map(describe))].sort() };
    return { name, selected, reasons, clusters, problems, ...dependencyOf, distance: selected ? -1 : distance };
  });
  const ofBindings = [...caches.bindings.items.keys()].flatMap((name) => {
    const compiled = caches.policy(name);
    const byHand = compiled.source === 'binding' && !isLive(caches.policies.items.get(name));
    if (!byHand || compiled.matchObject(ref, facts).verdict !== 'yes') return [];
    const [reasons, clusters] = [['a Binding without a policy lists it'], [...caches.destinationsOf(compiled)]];
    return [{ name, selected: true, reasons, clusters, problems: [...compiled.problems], distance: -1 }];
  });
  return [...ofPolicies, ...ofBindings]
    .sort((a, b) => a.distance - b.distance || (a.name < b.name ? -1 : 1))
    .map(({ distance: _distance, ...verdict }) => verdict);
}

/** The clusters on which some work holds the object. */
export function holdersOf(caches: DeliveryCaches, key: string): string[] {
  const mailboxes = new Set([...caches.works.bindings()].flatMap((name) => [...caches.works.clustersOf(name)]));
  return [...mailboxes].filter((cluster) => caches.works.carriers(key, cluster).length > 0);
}

function pathsTo(
  names: readonly string[],
  { caches, contents }: { readonly caches: Caches; readonly contents: Contents },
  live: Subject,
  verdicts: readonly PolicyVerdict[],
  ofFeatures: readonly FeatureExplanation[],
): ClusterPath[] {
  const { info } = live;
  const selecting = verdicts.filter(({ selected }) => selected);
  const leftOn = clustersLeftOn(caches, live.ref);
  const rolloutStagesOf = rolloutStages(
    caches,
    selecting.map(({ name }) => name),
  );
  return names.map((cluster) => {
    const policies = selecting.filter(({ clusters }) => clusters.includes(cluster)).map(({ name }) => name);
    const stages = [clauseStage(live, verdicts, cluster)];
    let overrides: RuleEffect[] = [];
    if (info && policies.length > 0) {
      stages.push({ stage: 'policy', state: 'done', message: `${someOf(policies)} selects cluster ${cluster}` });
      const held = caches.works.carriers(info.key, cluster).length > 0 ? 'updateWaits' : 'waits';
      const waits = ofFeatures.flatMap((each) => each[held]?.(cluster, policies) ?? []);
      const input = { caches, contents, object: info, cluster, policies, waits };
      overrides = effectsOf(input);
      stages.push(
        bindingStage(input),
        ...overrideStages(input, overrides),
        ...rolloutStagesOf(input),
        ...workStages(input),
      );
      const isApplied = stages.some(({ stage, state }) => stage === 'member' && state === 'done');
      if (isApplied)
        stages.push(...ofFeatures.flatMap((each) => each.stage?.(cluster) ?? []), ...healthStage(caches, input));
    } else {
      if (selecting.length > 0) stages.push(notSentStage(caches, selecting, cluster));
      stages.push(...leftoverStage(caches, live.facts, live.ref, cluster));
      if (leftOn.includes(cluster) && stages.at(-1)?.stage !== 'manifestWork') stages.push(leftDataStage(cluster));
    }
    // The Binding is written beside the works, so one that lags stops nothing.
    const overtaken = stages.some(({ stage, state }) => stage === 'manifestWork' && state !== 'waiting');
    const counted = stages.filter(({ stage }) => stage !== 'health' && !(stage === 'binding' && overtaken));
    const stop = counted.find(({ state }) => state !== 'done' && state !== 'skipped');
    return { name: cluster, stages, stopsAt: stop?.stage ?? null, ...(overrides.length > 0 && { overrides }) };
  });
}

function clauseStage(live: Subject, verdicts: readonly PolicyVerdict[], cluster: string): Stage {
  const ends = (state: Stage['state'], message: string): Stage => ({ stage: 'clause', state, message });
  const selecting = verdicts.filter(({ selected }) => selected);
  if (selecting.length === 0)
    return ends(live.unknown.length > 0 ? 'unknown' : 'stopped', `it ${whyUnselected(live, verdicts)}`);
  const byClause = selecting.filter(({ dependencyOf }) => !dependencyOf).map(({ name }) => name);
  const byReference = selecting.flatMap(({ name }) => {
    const users = live.following.get(name)?.users.get(cluster);
    return users ? `${name} sends it as a dependency: ${whoRefers(users)}` : [];
  });
  const reasons = [...(byClause.length > 0 ? [`${someOf(byClause)} selects it`] : []), ...byReference];
  return ends('done', reasons.join('; ') || 'it is a dependency on other clusters');
}

function notSentStage(caches: DeliveryCaches, selecting: readonly PolicyVerdict[], cluster: string): Stage {
  const reasons = selecting.map(({ name, dependencyOf }) => {
    const policy = caches.policies.items.get(name);
    const why = policy ? whyNotCluster(policy, cluster, caches).join('; ') : `${cluster} is not a destination`;
    return `${name}: ${why === '' && dependencyOf ? `nothing that it delivers to ${cluster} refers to it` : why}`;
  });
  const state = caches.cluster(cluster) === 'unknown' ? 'unknown' : 'stopped';
  return { stage: 'policy', state, message: someOf(reasons) };
}

function whyUnselected(
  { info, facts, unknown, frozen, following }: Subject,
  verdicts: readonly PolicyVerdict[],
): string {
  if (frozen !== undefined) return `is frozen: ${frozen.replace(/\.$/, '')}`;
  const users = [...following.values()].flatMap(({ missedBy }) => missedBy);
  if (info === undefined) return `does not exist on the hub${users.length > 0 ? `, but ${whoRefers(users)}` : ''}`;
  const never = whyNeverSelected(info, facts);
  if (never !== undefined) return `is skipped: ${never}`;
  const frozenPolicy = verdicts.find(isHeldByFreeze);
  if (frozenPolicy) return `stays as it was delivered, since policy ${frozenPolicy.name} is frozen`;
  if (unknown.length > 0) return 'is not known to be selected by any policy';
  return verdicts.length === 0 ? 'is not selected, since there is no policy' : 'is selected by no policy';
}

function outcomeOf(paths: readonly ClusterPath[]): string {
  if (paths.length === 0) return 'is selected, but not for any known cluster';
  const arrived = paths.filter(({ stopsAt }) => stopsAt === null).map(({ name }) => name);
  const stops = paths.flatMap(({ name, stopsAt }) => (stopsAt ? [`at ${stopsAt} for ${name}`] : []));
  const ill = Object.entries(HEALTH_WORDS).flatMap(([state, words]) => {
    const where = paths.filter(({ stages }) => stages.some((each) => each.stage === 'health' && each.state === state));
    return where.length > 0 ? [`${words} on ${someOf(where.map(({ name }) => name))}`] : [];
  });
  return [
    ...(arrived.length > 0 ? [`is applied on ${count(arrived.length, 'cluster')} (${someOf(arrived)})`] : []),
    ...(stops.length > 0 ? [`stops ${someOf(stops)}`] : []),
    ...ill,
  ].join(', and ');
}

/** Reads the object, its namespace and its owners afresh, since the caches hold only types that some policy selects. */
async function readLiveObject(source: QuerySource, type: ResourceType, ref: ObjectRef): Promise<LiveObject> {
  const { wds, caches } = source;
  const { wrapped } = caches.envelopes;
  const known = new Map<string, Fact<ObjectInfo>>();
  const unknown: string[] = [];
  const read = async (of: ResourceType, wanted: ObjectRef): Promise<ObjectInfo | undefined> => {
    const wrapping = wrapped.wrappingOf(wanted);
    if (typeof wrapping === 'object') known.set(wanted.key, wrapping);
    if (wrapping === 'frozen') unknown.push(`${describe(wanted)} is not known: ${wrapped.faultOf(wanted)}`);
    if (typeof wrapping === 'object' || wrapping === 'frozen') return undefined;
    try {
      const found = await wds.get(of, wanted, { metadataOnly: !needsWholeObject(of) });
      const info = found && infoOf(of, found.metadata, found.type);
      known.set(wanted.key, info ?? 'absent');
      return info;
    } catch (error) {
      unknown.push(`${describe(wanted)} is not known: ${messageOf(error)}`);
      return undefined;
    }
  };

  const held = wrapped.holdersOf(ref.key)[0]?.object;
  let body: KubeObject | undefined;
  if (held) body = await new Reader(wds).getWorkload(held, caches.catalog, {});
  else if (caches.catalog.find(type)) body = await wds.get(type, ref);
  const info = body && (held ?? infoOf(type, body.metadata, body.type));
  const frozen = held || !info ? wrapped.faultOf(ref) : undefined;
  if (frozen !== undefined) return { ref, info, body, facts: withObjects(caches, () => 'unknown'), unknown, frozen };
  known.set(ref.key, info ?? 'absent');
  if (info && ref.namespace !== '') await read(NAMESPACES, refTo(NAMESPACES, '', ref.namespace));
  for (let depth = 0, child = info; child !== undefined && depth < MAX_OWNER_DEPTH; depth += 1) {
    const owner = ownerOf(child, caches);
    child = owner && !known.has(owner.ref.key) ? await read(owner.type, owner.ref) : undefined;
  }
  return { ref, info, body, facts: withObjects(caches, ({ key }) => known.get(key) ?? 'unknown'), unknown };
}
