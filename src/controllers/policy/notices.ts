import type { Condition, StoredCondition } from '../../api/conditions.js';
import type { Notice } from '../../runtime/telemetry/events.js';

type PolicyEvent = Pick<Notice, 'type' | 'reason' | 'message'>;

const warning = (reason: string, { message }: Condition): PolicyEvent => ({ type: 'Warning', reason, message });
const normal = (reason: string, message: string): PolicyEvent => ({ type: 'Normal', reason, message });

/** The Events for a change of a policy's conditions. It compares with the stored ones, so a restart repeats none. */
export function noticesFor(stored: readonly StoredCondition[], updates: readonly Condition[]): PolicyEvent[] {
  const before = new Map(stored.map((old) => [old.type, old]));
  const events = updates.flatMap((condition) => {
    const old = before.get(condition.type);
    const changed = old?.reason !== condition.reason || old.message !== condition.message;
    return (changed && noticeFor(condition, old)) || [];
  });
  const resumed = before.has('Suspended') && !updates.some(({ type }) => type === 'Suspended');
  return resumed ? [...events, normal('Resumed', 'Delivery goes on.')] : events;
}

function noticeFor(condition: Condition, old: StoredCondition | undefined): PolicyEvent | undefined {
  const { type, status, reason, message } = condition;
  switch (type) {
    case 'Synced':
      if (reason === 'ReconcileError') return warning(reason, condition);
      return old?.reason === 'ReconcileError' && status === 'True' ? normal('Recovered', message) : undefined;
    case 'Ready':
      return ['ApplyFailed', 'WaitFailed', 'Unreachable'].includes(reason) ? warning(reason, condition) : undefined;
    case 'RemovalsHeld':
      return status === 'True' ? warning(type, condition) : normal('RemovalsReleased', message);
    case 'Suspended':
      return reason === 'Deleting' ? warning('DeletionSuspended', condition) : normal(type, message);
    default:
      return status === 'False' ? warning(reason, condition) : undefined;
  }
}
