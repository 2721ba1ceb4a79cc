import { describe, type ObjectRef } from '../../../api/identity.js';
import { MAX_REMOVALS, SUSPEND } from '../../../api/marks.js';
import { clusterState } from '../../../cache/rollup.js';
import { suspendedDeletionMessage } from '../../../controllers/policy/suspension.js';
import type { Hub } from '../../../hub/hub.js';
import { hasTemplates, type ObjectInfo } from '../../../model/object-info.js';
import { contentsOfCached, TOO_LARGE_TO_STORE } from '../../../model/policy/binding-spec.js';
import { matchDelivery, type Facts } from '../../../model/policy/compiled-policy.js';
import { isLetGo } from '../../../model/removal-ledger.js';
import type { Wait } from '../../../model/wait.js';
import { isApplied, type Work } from '../../../model/work/work.js';
import { someOf } from '../../../util/text.js';
import type { Contents } from '../contents.js';
import { gapsIn } from '../gaps.js';

export type StageName = 'clause' | 'policy' | 'binding' | 'manifestWork' | 'member' | 'status';

export interface Stage {
  readonly stage: StageName;
  /** `skipped` is a stage that nothing asks for. */
  readonly state: 'done' | 'waiting' | 'stopped' | 'unknown' | 'skipped';
  readonly message: string;
}

/** An object that some policies send to one cluster. */
export interface Trip {
  readonly hub: Hub;
  readonly contents: Contents;
  readonly object: ObjectInfo;
  readonly cluster: string;
  readonly policies: readonly string[];
  /** What holds it back, unless a work has it already. */
  readonly waits: readonly Wait[];
}

export function bindingStage({ hub, object, cluster, policies }: Trip): Stage {
  const stage = 'binding';
  const [gap] = gapsIn(hub, [hub.bindings]);
  if (gap !== undefined) return { stage, state: 'unknown', message: gap };
  const listing = policies.filter((name) => {
    const { entries, destinations } = contentsOfCached(hub.bindings.items.get(name));
    return entries.has(object.key) && destinations.has(cluster);
  });
  if (listing.length > 0)
    return { stage, state: 'done', message: `Binding ${someOf(listing)} lists it for ${cluster}` };
  const errors = policies.flatMap((name) => hub.policies.items.get(name)?.status?.errors ?? []);
  const tooLarge = errors.find((error) => error.includes(TOO_LARGE_TO_STORE));
  return {
    stage,
    state: 'waiting',
    message: tooLarge ?? `Binding ${someOf(policies)} does not list it for ${cluster} yet`,
  };
}

/** The stage, and the works that hold the object as it is now. */
export function workStage({ hub, contents, object, cluster, policies, waits }: Trip): {
  stage: Stage;
  current: Work[];
} {
  const ends = (state: Stage['state'], message: string): { stage: Stage; current: Work[] } => ({
    stage: { stage: 'manifestWork', state, message },
    current: [],
  });
  const [gap] = gapsIn(hub, [hub.works, hub.transforms, ...(hasTemplates(object) ? [hub.properties] : [])]);
  if (gap !== undefined) return ends('unknown', gap);
  const carriers = hub.carriers(object.key, cluster);
  const current = carriers.filter(({ entries }) =>
    entries.some((entry) => entry.ref.key === object.key && contents.judge(entry, object, cluster) === 'current'),
  );
  if (current.length > 0) return { ...ends('done', `${namesOf(current)} holds its present version`), current };
  if (contents.expected(object, cluster) === 'unmakeable') {
    const { obstacle } = hub.transforms.removalsFor(object);
    return ends('stopped', obstacle ?? `its templates cannot be expanded with the properties of ${cluster}`);
  }
  if (policies.every((name) => hub.policy(name).guards.suspended)) {
    return ends('stopped', `policy ${someOf(policies)} is suspended; take off its ${SUSPEND} annotation`);
  }
  if (carriers.length > 0) return ends('waiting', `${namesOf(carriers)} holds an older version`);
  if (waits.length > 0) {
    const why = waits.map(({ message }) => message).join(' ');
    return ends(waits.some(({ failed }) => failed) ? 'stopped' : 'waiting', `it is held back. ${why}`);
  }
  return ends('waiting', `no ManifestWork in ${cluster} holds it yet`);
}

export function memberStage({ hub, object, cluster }: Trip, works: readonly [Work, ...Work[]]): Stage {
  const stage = 'member';
  const { state, message } = clusterState(hub, works[0].binding, cluster, true);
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
export function leftoverStage(hub: Hub, facts: Facts, ref: ObjectRef, cluster: string): Stage | undefined {
  const carriers = hub.carriers(ref.key, cluster);
  if (carriers.length === 0) return undefined;
  const policyIndex = carriers.map(({ binding }) => hub.policy(binding));
  const suspended = policyIndex.find(({ guards }) => guards.suspended);
  const limited = policyIndex.find(({ name, guards }) => {
    return guards.limit && !isLetGo(hub.policies.items.get(name)?.metadata, { key: ref.key, cluster });
  });
  let fate = 'its removal is under way, or held';
  if (suspended) {
    const deletion = suspendedDeletionMessage(hub, suspended.name);
    fate = `policy ${suspended.name} is suspended${deletion ? `. ${deletion}` : ''}`;
  } else if (policyIndex.some((policy) => matchDelivery(policy, ref, cluster, facts) !== 'no')) {
    fate = 'it stays until its policy can judge it';
  } else if (limited) fate = `${MAX_REMOVALS} has not let it go; see "bindery approve ${limited.name} --dry-run"`;
  return { stage: 'manifestWork', state: 'waiting', message: `${namesOf(carriers)} still holds it; ${fate}` };
}

function namesOf(works: readonly Work[]): string {
  return `ManifestWork ${someOf(works.map(({ key }) => key).sort())}`;
}
