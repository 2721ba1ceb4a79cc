import { describe, isPossibleName, refTo } from '../../../api/identity.js';
import type { ResourceType } from '../../../api/object.js';
import { suspendedDeletionMessage } from '../../../controllers/policy/suspension.js';
import type { Hub } from '../../../hub/hub.js';
import { isLive } from '../../../model/policy/compile.js';
import { CompiledBindingPolicy } from '../../../model/policy/from-policy.js';
import { count, quote, someOf } from '../../../util/text.js';
import { Contents } from '../contents.js';
import { gapsIn } from '../gaps.js';
import { reportedProblems } from '../reported.js';
import { readWaits, type WaitsOn } from './holds.js';
import { reasonAbout, whyNeverSelected, whyNotCluster } from './reasons.js';
import {
  bindingStage,
  leftoverStage,
  memberStage,
  workStage,
  type Stage,
  type StageName,
  type Trip,
} from './stages.js';
import { statusStage, wishFor } from './status-stage.js';
import { readSubject, type Subject } from './subject.js';

export interface Query {
  readonly type: ResourceType;
  /** Ignored for a cluster-scoped type. */
  readonly namespace: string;
  readonly name: string;
  readonly cluster?: string;
}

export interface PolicyVerdict {
  readonly name: string;
  /** Whether it selects the object, for whichever clusters. */
  readonly selected: boolean;
  readonly reasons: string[];
  /** Where it sends the object. */
  readonly clusters: string[];
  /** For a policy that selects or may select the object: what is not well with it. */
  readonly problems: string[];
}

export interface Journey {
  readonly name: string;
  readonly stages: Stage[];
  /** Null if the object has gone all the way. */
  readonly stopsAt: StageName | null;
}

export interface Explanation {
  readonly object: { group: string; resource: string; kind: string; namespace: string; name: string; exists: boolean };
  readonly summary: string;
  /** Those that select it come first, then the nearest. */
  readonly policies: PolicyVerdict[];
  readonly clusters: Journey[];
  /** What could not be read. */
  readonly unknown: string[];
}

/** An object's way from the policies to the members. It reads the object afresh, and changes nothing in the Hub. */
export async function explain(hub: Hub, { type, namespace, name, cluster }: Query): Promise<Explanation> {
  if (type.namespaced && !isPossibleName(namespace)) throw new Error(`${quote(namespace)} is not a namespace.`);
  const ref = refTo(type, type.namespaced ? namespace : '', name);
  const subject = await readSubject(hub, type, ref);
  const policies = verdictsOn(hub, subject, cluster);
  const names = cluster ? [cluster] : [...policies.flatMap(({ clusters }) => clusters), ...holdersOf(hub, ref.key)];
  const { info } = subject;
  const waitsOn: WaitsOn = info && policies.some(({ selected }) => selected) ? await readWaits(hub, info) : () => [];
  const journeyTo = journeys(hub, subject, policies, waitsOn);
  const clusters = [...new Set(names)].sort().map(journeyTo);
  const { group, resource } = ref;
  return {
    object: { group, resource, kind: type.kind, namespace: ref.namespace, name, exists: subject.info !== undefined },
    summary: `${describe(ref)} ${outcomeOf(subject, policies, clusters)}.`,
    policies,
    clusters,
    unknown: [...subject.unknown, ...gapsIn(hub, [hub.policies, hub.clusters, hub.bindings, hub.works])],
  };
}

function verdictsOn(hub: Hub, { ref, info, facts }: Subject, cluster: string | undefined): PolicyVerdict[] {
  const ofPolicies = [...hub.policies.items.values()].map((policy) => {
    const { name } = policy.metadata;
    const idle = { name, selected: false, clusters: [], problems: [], distance: Infinity };
    if (info === undefined) return { ...idle, reasons: ['the hub has no such object'] };
    if (policy.metadata.deletionTimestamp !== undefined) {
      const suspended = suspendedDeletionMessage(hub, name);
      return { ...idle, reasons: ['the policy is being deleted'], problems: suspended ? [suspended] : [] };
    }
    // The feed is the stored Binding where another controller resolves the policy.
    const compiled =
      hub.policy(name).source === 'policy' ? hub.policy(name) : new CompiledBindingPolicy(policy, hub.catalog);
    const { verdict } = compiled.matchObject(ref, facts);
    const { reasons, distance } = reasonAbout(policy, compiled, info, facts);
    const selected = verdict === 'yes';
    const clusters = selected ? [...hub.destinationsOf(compiled)] : [];
    if (cluster) reasons.push(...whyNotCluster(policy, cluster, facts));
    else if (selected && clusters.length === 0 && hub.clusters.synced)
      reasons.push('spec.clusterSelectors match no cluster');
    const problems = verdict === 'no' ? [] : [...compiled.problems, ...reportedProblems(policy, compiled.problems)];
    return { name, selected, reasons, clusters, problems, distance: selected ? -1 : distance };
  });
  const ofBindings = [...hub.bindings.items.keys()].flatMap((name) => {
    const compiled = hub.policy(name);
    const byHand = compiled.source === 'binding' && !isLive(hub.policies.items.get(name));
    if (!byHand || compiled.matchObject(ref, facts).verdict !== 'yes') return [];
    const [reasons, clusters] = [['a Binding without a policy lists it'], [...hub.destinationsOf(compiled)]];
    return [{ name, selected: true, reasons, clusters, problems: [...compiled.problems], distance: -1 }];
  });
  return [...ofPolicies, ...ofBindings]
    .sort((a, b) => a.distance - b.distance || (a.name < b.name ? -1 : 1))
    .map(({ distance: _distance, ...verdict }) => verdict);
}

function holdersOf(hub: Hub, key: string): string[] {
  const mailboxes = new Set([...hub.works.bindings()].flatMap((name) => [...hub.works.clustersOf(name)]));
  return [...mailboxes].filter((cluster) => hub.carriers(key, cluster).length > 0);
}

function journeys(
  hub: Hub,
  subject: Subject,
  verdicts: readonly PolicyVerdict[],
  waitsOn: WaitsOn,
): (cluster: string) => Journey {
  const { ref, info, body, facts } = subject;
  const selecting = verdicts.filter(({ selected }) => selected);
  const contents = new Contents(hub);
  if (info) contents.hold(info, body);
  const wish = info && selecting.length > 0 ? wishFor(hub, facts, info) : 'unknown';
  const clause: Stage =
    selecting.length > 0
      ? { stage: 'clause', state: 'done', message: `${someOf(selecting.map(({ name }) => name))} selects it` }
      : {
          stage: 'clause',
          state: subject.unknown.length > 0 ? 'unknown' : 'stopped',
          message: `it ${whyUnselected(subject, verdicts)}`,
        };

  return (cluster) => {
    const policies = selecting.filter(({ clusters }) => clusters.includes(cluster)).map(({ name }) => name);
    const stages = [clause];
    if (info && policies.length > 0) {
      stages.push({ stage: 'policy', state: 'done', message: `${someOf(policies)} selects cluster ${cluster}` });
      stages.push(
        ...deliveryStages({ hub, contents, object: info, cluster, policies, waits: waitsOn(cluster, policies) }, wish),
      );
    } else {
      if (selecting.length > 0) stages.push(refusal(hub, subject, selecting, cluster));
      const leftover = leftoverStage(hub, facts, ref, cluster);
      if (leftover) stages.push(leftover);
    }
    // The Binding is written beside the works, so one that lags stops nothing.
    const overtaken = stages.some(({ stage, state }) => stage === 'manifestWork' && state !== 'waiting');
    const stop = stages.find(
      ({ stage, state }) => !['done', 'skipped'].includes(state) && !(stage === 'binding' && overtaken),
    );
    return { name: cluster, stages, stopsAt: stop?.stage ?? null };
  };
}

function deliveryStages(trip: Trip, wish: ReturnType<typeof wishFor>): Stage[] {
  const { stage, current } = workStage(trip);
  const [first, ...others] = current;
  if (first === undefined) return [bindingStage(trip), stage];
  const member = memberStage(trip, [first, ...others]);
  return [bindingStage(trip), stage, member, ...(member.state === 'done' ? [statusStage(trip, wish)] : [])];
}

function refusal(hub: Hub, { facts }: Subject, selecting: readonly PolicyVerdict[], cluster: string): Stage {
  const reasons = selecting.map(({ name }) => {
    const policy = hub.policies.items.get(name);
    return `${name}: ${policy ? whyNotCluster(policy, cluster, facts).join('; ') : `${cluster} is not a destination`}`;
  });
  const state = facts.cluster(cluster) === 'unknown' ? 'unknown' : 'stopped';
  return { stage: 'policy', state, message: someOf(reasons) };
}

function whyUnselected({ info, facts, unknown }: Subject, verdicts: readonly PolicyVerdict[]): string {
  if (info === undefined) return 'does not exist on the hub';
  const never = whyNeverSelected(info, facts);
  if (never !== undefined) return `is skipped: ${never}`;
  if (unknown.length > 0) return 'is not known to be selected by any policy';
  return verdicts.length === 0 ? 'is not selected, since there is no policy' : 'is selected by no policy';
}

function outcomeOf(subject: Subject, verdicts: readonly PolicyVerdict[], journeys: readonly Journey[]): string {
  if (!verdicts.some(({ selected }) => selected)) return whyUnselected(subject, verdicts);
  if (journeys.length === 0) return 'is selected, but not for any known cluster';
  const arrived = journeys.filter(({ stopsAt }) => stopsAt === null).map(({ name }) => name);
  const stops = journeys.flatMap(({ name, stopsAt }) => (stopsAt ? [`at ${stopsAt} for ${name}`] : []));
  return [
    ...(arrived.length > 0 ? [`is applied on ${count(arrived.length, 'cluster')} (${someOf(arrived)})`] : []),
    ...(stops.length > 0 ? [`stops ${someOf(stops)}`] : []),
  ].join(', and ');
}
