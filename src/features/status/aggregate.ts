// One status for an object that runs on many clusters.
import type { KubeObject } from '../../api/object.js';
import { groupKind } from '../../model/object-id.js';
import type { Status } from '../../model/status/work-status.js';
import { isRecord } from '../../util/json.js';
import { conditionsOf, TIMED_OUT } from './aggregate-conditions.js';
import { AMENDMENTS } from './aggregate-kinds.js';
import { mergeFields, recordAt } from './aggregate-values.js';

/** Sorted by cluster, with undefined for one that has not reported. */
type Statuses = readonly (Status | undefined)[];

/** `object` is the hub's, with its present status, since some fields may not change once they are written. */
export function aggregate(object: KubeObject, statuses: Statuses): Status {
  const members = statuses.map((status) => status ?? {});
  const merged = mergeFields(members);
  AMENDMENTS.get(groupKind(object))?.(merged, members, object);
  return merged;
}

/** Whether `kubectl rollout status` would call `aggregated` finished although some member is not, or is silent. */
export function hidesRollout(object: KubeObject, aggregated: Status, statuses: Statuses): boolean {
  return isRolledOut(object, aggregated) && statuses.some((status) => !status || !isRolledOut(object, status));
}

/** False for whatever kubectl does not follow. */
export function isRolledOut(object: KubeObject, status: Status): boolean {
  const spec = recordAt(object, 'spec');
  const wanted = Number(spec.replicas ?? 0);
  const strategy = recordAt(spec, 'updateStrategy');
  const amount = (field: string): number => Number(status[field] ?? 0);
  if (strategy.type === 'OnDelete') return false;
  switch (groupKind(object)) {
    case 'apps/Deployment': {
      const updated = amount('updatedReplicas');
      const isReplaced = updated >= wanted && updated >= amount('replicas');
      return isReplaced && amount('availableReplicas') >= updated && !hasTimedOut(status);
    }
    case 'apps/DaemonSet':
      return Math.min(amount('updatedNumberScheduled'), amount('numberAvailable')) >= amount('desiredNumberScheduled');
    case 'apps/StatefulSet':
      if (amount('readyReplicas') < wanted) return false;
      return isRecord(strategy.rollingUpdate)
        ? amount('updatedReplicas') >= wanted - Number(strategy.rollingUpdate.partition ?? 0)
        : status.currentRevision === status.updateRevision;
    default:
      return false;
  }
}

function hasTimedOut(status: Status): boolean {
  return conditionsOf(status).some(({ type, reason }) => type === 'Progressing' && reason === TIMED_OUT);
}
