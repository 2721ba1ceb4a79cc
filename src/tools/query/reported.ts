import type { BindingPolicy } from '../../api/policy.js';

/** Conditions that mean trouble when they are true. Every other does when it is not. */
const BAD_WHEN_TRUE = new Set(['RemovalsHeld', 'Suspended', 'Conflict', 'DataLeft']);

/** A failed add-on may hold nothing back, so only the status tells of it. */
export function failedWait({ metadata, status }: BindingPolicy): string[] {
  const conditions = status?.observedGeneration === metadata.generation ? status?.conditions : [];
  const failed = conditions?.filter(({ type, reason }) => type === 'Ready' && reason === 'WaitFailed') ?? [];
  return failed.map(({ message }) => message);
}

/** The problems in a policy's status, without repeating the errors in `known`. */
export function reportedProblems(policy: BindingPolicy | undefined, known: readonly string[] = []): string[] {
  if (policy === undefined) return [];
  const { observedGeneration, conditions = [], errors = [] } = policy.status ?? {};
  const unseen = observedGeneration !== policy.metadata.generation;
  // Scripts take an empty list to mean that delivery is well, so health has a field of its own.
  const unwell = conditions.filter(
    ({ type, status }) => type !== 'Healthy' && status !== (BAD_WHEN_TRUE.has(type) ? 'False' : 'True'),
  );
  return [
    ...(unseen ? ['The controller has not reported on this version of the policy yet; check that it is running.'] : []),
    ...unwell
      .filter(({ type, message }) => !(['Ready', 'RolledOut'].includes(type) && known.includes(message)))
      .map(({ type, status, reason, message }) => `${type} is ${status} (${reason}): ${message}`),
    ...errors.filter((error) => !known.includes(error) && !conditions.some(({ message }) => message.includes(error))),
  ];
}
