import type { KubeObject } from '../../api/object.js';
import { isRolledOut } from '../../features/status/aggregate.js';
import { conditionsOf, isTrouble } from '../../features/status/aggregate-conditions.js';
import { recordAt } from '../../features/status/aggregate-values.js';
import { isCurrent, type Carried } from '../../model/status/currency.js';
import { latestObserved } from '../../model/status/superseded.js';
import type { WorkStatus } from '../../model/status/work-status.js';

/**
 * Whether the status on a hub object passes for current, and promises more than this member has reported. A changed
 * property or transform raises no generation, so that is the case until the status controller has caught up.
 */
export function overstates(object: KubeObject, report: WorkStatus | undefined, carried: Carried): boolean {
  const stored = recordAt(object, 'status');
  if ((latestObserved(stored) ?? 0) < (object.metadata.generation ?? Infinity)) return false;
  if (report?.status === undefined || !isCurrent(report, carried)) return true;
  if (isRolledOut(object, stored) && !isRolledOut(object, report.status)) return true;
  const reported = conditionsOf(report.status);
  return conditionsOf(stored).some(
    ({ type, status }) =>
      status === 'True' && !isTrouble(type) && !reported.some((each) => each.type === type && each.status === 'True'),
  );
}
