import type { StoredCondition } from '../../api/conditions.js';
import type { BindingPolicy } from '../../api/policy.js';

/** Conditions that mean trouble when they are true. Every other does when it is not. */
const ALARMS = new Set(['RemovalsHeld', 'Suspended']);

function isWell({ type, status }: StoredCondition): boolean {
  return status === (ALARMS.has(type) ? 'False' : 'True');
}

/** A failed add-on may hold nothing back, so only the status tells of it. */
export function failedWait({ metadata, status }: BindingPolicy): string[] {
  const conditions = status?.observedGeneration === metadata.generation ? status?.conditions : [];
  return (conditions ?? []).flatMap(({ type, reason, message }) =>
    type === 'Ready' && reason === 'WaitFailed' ? [message] : [],
  );
}

/** What a policy's status says is not well, without repeating the errors in `told`. */
export function reportedProblems(policy: BindingPolicy | undefined, told: readonly string[] = []): string[] {
  if (policy === undefined) return [];
  const { observedGeneration, conditions = [], errors = [] } = policy.status ?? {};
  const unseen = observedGeneration !== policy.metadata.generation;
  return [
    ...(unseen ? ['The controller has not reported on this version of the policy yet; check that it is running.'] : []),
    ...conditions
      .filter((condition) => !isWell(condition) && !(condition.type === 'Ready' && told.includes(condition.message)))
      .map(({ type, status, reason, message }) => `${type} is ${status} (${reason}): ${message}`),
    ...errors.filter((error) => !told.includes(error) && !conditions.some(({ message }) => message.includes(error))),
  ];
}
