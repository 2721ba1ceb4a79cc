import type { StoredCondition } from '../../api/conditions.js';
import type { BindingPolicy } from '../../api/policy.js';

/** Conditions that mean trouble when they are true. Every other does when it is not. */
const BAD_WHEN_TRUE = new Set(['RemovalsHeld', 'Suspended']);

function isHealthy({ type, status }: StoredCondition): boolean {
  return status === (BAD_WHEN_TRUE.has(type) ? 'False' : 'True');
}

/** A failed add-on may hold nothing back, so only the status tells of it. */
export function failedWait({ metadata, status }: BindingPolicy): string[] {
  const conditions = status?.observedGeneration === metadata.generation ? status?.conditions : [];
  return (conditions ?? []).flatMap(({ type, reason, message }) =>
    type === 'Ready' && reason === 'WaitFailed' ? [message] : [],
  );
}

/** The problems in a policy's status, without repeating the errors in `known`. */
export function reportedProblems(policy: BindingPolicy | undefined, known: readonly string[] = []): string[] {
  if (policy === undefined) return [];
  const { observedGeneration, conditions = [], errors = [] } = policy.status ?? {};
  const unseen = observedGeneration !== policy.metadata.generation;
  return [
    ...(unseen ? ['The controller has not reported on this version of the policy yet; check that it is running.'] : []),
    ...conditions
      .filter(
        (condition) => !isHealthy(condition) && !(condition.type === 'Ready' && known.includes(condition.message)),
      )
      .map(({ type, status, reason, message }) => `${type} is ${status} (${reason}): ${message}`),
    ...errors.filter((error) => !known.includes(error) && !conditions.some(({ message }) => message.includes(error))),
  ];
}
