import type { ObjectRef } from '../../api/identity.js';
import { BINDING_NAME } from '../../api/marks.js';
import type { FleetFacts } from '../../model/facts.js';
import { finalRevision, mayLeave, recordOf } from '../../model/rollout/state.js';
import { rolloutMarkOf } from '../../model/work/rollout-mark.js';
import type { MemberWork } from './member-work.js';

/**
 * Whether a staged policy may still need an object that its works have lost, as when somebody deletes one. It does not
 * if the rollout has recorded the removal, or has ended and the works have all of the cluster's revision without it.
 */
export function mayBeInRevision(
  facts: FleetFacts,
  name: string,
  ref: ObjectRef,
  cluster: string,
  mailbox: ReadonlyMap<string, MemberWork>,
): boolean {
  const policy = facts.policy(name);
  if (policy === 'unknown') return true;
  if (policy.strategies.rollout.length === 0 || facts.placementOf(policy, cluster) === 'no') return false;
  const state = facts.stateOf?.(policy);
  if (typeof state !== 'object' || state.rollout === undefined) return true;
  if (mayLeave(state, ref.key, cluster)) return false;
  const target = recordOf(state.rollout, cluster);
  if (target === undefined || target.revision !== finalRevision(state.rollout)) return true;
  const works = [...mailbox.values()].filter(
    ({ terminating, metadata }) => !terminating && metadata.annotations?.[BINDING_NAME] === name,
  );
  const marks = works.flatMap(({ metadata }) => rolloutMarkOf(metadata.annotations) ?? []);
  const requests = works.flatMap((work) => work.requests).filter(({ decision }) => decision === target.decision);
  const held = new Set(requests.map(({ id }) => id)).size;
  return marks.length === 0 || marks.some(({ decision, objects }) => decision !== target.decision || objects > held);
}
