import type { Condition, StoredCondition } from '../../api/conditions.js';
import type { Notice } from '../../runtime/telemetry/events.js';

type Told = Pick<Notice, 'type' | 'reason' | 'message'>;

const warning = (reason: string, { message }: Condition): Told => ({ type: 'Warning', reason, message });
const normal = (reason: string, message: string): Told => ({ type: 'Normal', reason, message });

/** The Events for a change of a policy's conditions. Going by the stored ones, a restart tells nothing twice. */
export function noticesFor(stored: readonly StoredCondition[], findings: readonly Condition[]): Told[] {
  const before = new Map(stored.map((condition) => [condition.type, condition]));
  const told = findings.flatMap((finding) => {
    const old = before.get(finding.type);
    const changed = old?.reason !== finding.reason || old.message !== finding.message;
    return (changed && noticeFor(finding, old)) || [];
  });
  const resumed = before.has('Suspended') && !findings.some(({ type }) => type === 'Suspended');
  return resumed ? [...told, normal('Resumed', 'Delivery goes on.')] : told;
}

function noticeFor(finding: Condition, old: StoredCondition | undefined): Told | undefined {
  const { type, status, reason, message } = finding;
  switch (type) {
    case 'Synced':
      if (reason === 'ReconcileError') return warning(reason, finding);
      return old?.reason === 'ReconcileError' && status === 'True' ? normal('Recovered', message) : undefined;
    case 'Ready':
      return ['ApplyFailed', 'WaitFailed', 'Unreachable'].includes(reason) ? warning(reason, finding) : undefined;
    case 'RemovalsHeld':
      return status === 'True' ? warning(type, finding) : normal('RemovalsReleased', message);
    case 'Suspended':
      return reason === 'Deleting' ? warning('DeletionSuspended', finding) : normal(type, message);
    default:
      return status === 'False' ? warning(reason, finding) : undefined;
  }
}
