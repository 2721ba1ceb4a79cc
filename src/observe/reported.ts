import type { Condition } from '../api/conditions.js';
import type { BindingPolicy } from '../api/policy.js';

/** Conditions that mean trouble when they are true. Every other does when it is not. */
const ALARMS = new Set(['RemovalsHeld', 'Suspended']);

function isWell({ type, status }: Condition): boolean {
  return status === (ALARMS.has(type) ? 'False' : 'True');
}

/** What a policy's status says is not well, without repeating the errors in `told`. */
export function reportedProblems(policy: BindingPolicy | undefined, told: readonly string[] = []): string[] {
  if (policy === undefined) return [];
  const { observedGeneration, conditions = [], errors = [] } = policy.status ?? {};
  const unseen = observedGeneration !== policy.metadata.generation;
  return [
    ...(unseen ? ['The controller has not reported on this version of the policy yet; check that it is running.'] : []),
    ...conditions
      .filter((condition) => !isWell(condition))
      .map(({ type, status, reason, message }) => `${type} is ${status} (${reason}): ${message}`),
    ...errors.filter((error) => !told.includes(error) && !conditions.some(({ message }) => message.includes(error))),
  ];
}
