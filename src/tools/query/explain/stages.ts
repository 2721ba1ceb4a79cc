import { describe, type ObjectRef } from '../../../api/identity.js';
import { MAX_REMOVALS, SUSPEND } from '../../../api/marks.js';
import type { Caches } from '../../../cache/caches.js';
import { clusterState } from '../../../cache/rollup.js';
import { suspendedDeletionMessage } from '../../../controllers/policy/suspension.js';
import { hasTemplates, type ObjectInfo } from '../../../model/object-info.js';
import { contentsOfCached, TOO_LARGE_TO_STORE } from '../../../model/policy/binding-spec.js';
import { matchDelivery, type Facts } from '../../../model/policy/compiled-policy.js';
import { isRemovalPermitted } from '../../../model/removal-record.js';
import { mayLeave } from '../../../model/rollout/state.js';
import type { Wait } from '../../../model/wait.js';
import { entryIn } from '../../../model/work/packing.js';
import { isApplied, type Work } from '../../../model/work/work.js';
import { someOf } from '../../../util/text.js';
import type { Contents } from '../contents.js';
import { whyStillUsed } from '../dependencies.js';
import type { Stage } from '../feature.js';
import { sizeFailure } from '../lasting-failures.js';
import { gapsIn, type DeliveryCaches } from '../views.js';

/** An object that some policies send to one cluster. */
export interface StageInput {
  readonly caches: DeliveryCaches;
  readonly contents: Contents;
  readonly object: ObjectInfo;
  readonly cluster: string;
  readonly policies: readonly string[];
  /** What holds it back, or its edit if a work has it already. */
  readonly waits: readonly Wait[];
}

export function bindingStage({ caches, object, cluster, policies }: StageInput): Stage {
  const ends = (state: Stage['state'], message: string): Stage => ({ stage: 'binding', state, message });
  const [gap] = gapsIn(caches, [caches.bindings]);
  if (gap !== undefined) return ends('unknown', gap);
  const listing = policies.filter((name) => {
    const { entries, destinations } = contentsOfCached(caches.bindings.items.get(name));
    return entries.has(object.key) && destinations.has(cluster);
  });
  if (listing.length > 0) return ends('done', `Binding ${someOf(listing)} lists it for ${cluster}`);
  const errors = policies.flatMap((name) => caches.policies.items.get(name)?.status?.errors ?? []);
  const tooLarge = errors.find((error) => error.includes(TOO_LARGE_TO_STORE));
  return ends('waiting', tooLarge ?? `Binding ${someOf(policies)} does not list it for ${cluster} yet`);
}

/** The stage of the ManifestWork and, if that holds the object's present version, the member's. */
export function workStages(input: StageInput): Stage[] {
  const { caches, contents, object, cluster, policies, waits } = input;
  const ends = (state: Stage['state'], message: string): Stage[] => [{ stage: 'manifestWork', state, message }];
  const [gap] = gapsIn(caches, [caches.works, caches.transforms, ...(hasTemplates(object) ? [caches.properties] : [])]);
  if (gap !== undefined) return ends('unknown', gap);
  const errors = policies.flatMap((name) => caches.policies.items.get(name)?.status?.errors ?? []);
  const tooLarge = sizeFailure(input, object, cluster, errors);
  if (tooLarge !== undefined) return ends('stopped', tooLarge);
  const carriers = caches.works.carriers(object.key, cluster);
  const current = carriers.filter(({ entries }) =>
    entries.some((entry) => entry.ref.key === object.key && contents.compare(entry, object, cluster) === 'current'),
  );
  if (current.length > 0)
    return [...ends('done', `${namesOf(current)} holds its present version`), memberStage(input, current)];
  const rendering = contents.rendering(object, cluster);
  if (typeof rendering === 'object' && 'problem' in rendering) {
    const isUnread = rendering.state === 'unknown' || caches.overrides.failure !== undefined;
    return ends(isUnread ? 'unknown' : 'stopped', rendering.problem);
  }
  if (policies.every((name) => caches.policy(name).guards.suspended)) {
    return ends('stopped', `policy ${someOf(policies)} is suspended; take off its ${SUSPEND} annotation`);
  }
  if (waits.length > 0) {
    const why = waits.map(({ message }) => message).join(' ');
    return ends(waits.some(({ failed }) => failed) ? 'stopped' : 'waiting', `it is held back. ${why}`);
  }
  if (carriers.length > 0) return ends('waiting', `${namesOf(carriers)} holds an older version`);
  return ends('waiting', `no ManifestWork in ${cluster} holds it yet`);
}

function memberStage({ caches, object, cluster }: StageInput, works: readonly Work[]): Stage {
  const stage = 'member';
  const { state, message } = clusterState(caches, works[0]?.binding ?? '', cluster, true);
  if (state === 'unreachable') return { stage, state: 'stopped', message: `${cluster} is unreachable: ${message}` };
  if (works.some((work) => isApplied(work, object.key))) {
    const remark = works.flatMap((work) => work.remarks).find((text) => text.includes(`${object.name}:`));
    return { stage, state: 'done', message: `${cluster} has applied it${remark ? `. ${remark}` : ''}` };
  }
  const failures = works.flatMap((work) => work.failures);
  const failure = failures.find((text) => text.includes(`${describe(object)}:`)) ?? failures[0];
  if (failure !== undefined) return { stage, state: 'stopped', message: failure };
  const hint = works.some((work) => work.pulled) ? '' : '; no agent or controller has taken the work up';
  return { stage, state: 'waiting', message: `${cluster} has not reported it as applied yet${hint}` };
}

/** For an object that no policy sends to the cluster: why works there still hold it, if any do. */
export function leftoverStage(caches: Caches, facts: Facts, ref: ObjectRef, cluster: string): Stage[] {
  const carriers = caches.works.carriers(ref.key, cluster);
  if (carriers.length === 0) return [];
  const policies = carriers.map(({ binding }) => caches.policy(binding));
  const suspended = policies.find(({ guards }) => guards.suspended);
  const limited = policies.find(({ name, guards }) => {
    return guards.limit && !isRemovalPermitted(caches.policies.items.get(name)?.metadata, { key: ref.key, cluster });
  });
  const [used] = carriers.flatMap((work) => {
    const entry = entryIn(work, ref.key);
    return (entry && whyStillUsed(caches, caches.policy(work.binding), cluster, entry)) ?? [];
  });
  const staged = policies.find((policy) => {
    if (policy.strategies.rollout.length === 0 || policy.matchCluster(cluster, caches) === 'no') return false;
    const state = caches.rollouts.stateOf(policy);
    return typeof state === 'string' || !mayLeave(state, ref.key, cluster);
  });
  let why = 'its removal is under way, or held';
  if (suspended) {
    const deletion = suspendedDeletionMessage(caches, suspended.name);
    why = `policy ${suspended.name} is suspended${deletion ? `. ${deletion}` : ''}`;
  } else if (used !== undefined) {
    why = `it stays because ${used}`;
  } else if (policies.some((policy) => matchDelivery(policy, ref, cluster, facts) !== 'no')) {
    why = 'it stays until its policy can judge it';
  } else if (staged) {
    why = `it leaves once a revision without it has passed every stage; see "bindery rollout status ${staged.name}"`;
  } else if (limited) why = `${MAX_REMOVALS} has not let it go; see "bindery approve ${limited.name} --dry-run"`;
  return [{ stage: 'manifestWork', state: 'waiting', message: `${namesOf(carriers)} still holds it; ${why}` }];
}

function namesOf(works: readonly Work[]): string {
  return `ManifestWork ${someOf(works.map(({ key }) => key).sort())}`;
}
