import type { ObjectRef } from '../../api/identity.js';
import { isRecordedAsHolding } from '../../controllers/transport/orphaning.js';
import type { Hub } from '../../hub/hub.js';
import { isDirect } from '../../model/cluster-record.js';
import { holdsData, isKeptAsData } from '../../model/work/data.js';

/** What is notable about a removal. Each field is absent unless it is true. */
export interface Fate {
  /** The object is no longer delivered, but the cluster keeps it. */
  readonly kept?: true;
  /** It deletes a Namespace, a CRD, a claim or a volume, and so what that holds. */
  readonly takesData?: true;
}

/** Whether the cluster would keep an object that a policy stops delivering, as far as the hub can tell. */
export function isKeptOn(hub: Hub, policy: string, ref: ObjectRef, cluster: string): boolean {
  const [object, record] = [hub.object(ref), hub.cluster(cluster)];
  const { keepData, guards, source } = hub.policy(policy);
  const direct = typeof record !== 'string' && isDirect(record);
  return (
    (typeof object !== 'string' && object.markedToKeep === true) ||
    (source === 'none' && guards.orphans) ||
    isKeptAsData(ref, keepData, direct) ||
    (typeof record !== 'string' && !direct && isRecordedAsHolding(record, ref))
  );
}

export function fateOf(ref: ObjectRef, kept: boolean): Fate {
  if (kept) return { kept };
  return holdsData(ref) ? { takesData: true } : {};
}

/** For people. Empty for a plain removal. */
export function describeFate({ kept, takesData }: Fate): string {
  return takesData ? 'deletes data' : kept ? 'stays on the cluster' : '';
}
