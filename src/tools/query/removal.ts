import type { ObjectRef } from '../../api/identity.js';
import { isDirect } from '../../model/cluster-record.js';
import { holdsData, isKeptAsData } from '../../model/work/data.js';
import { isRecordedAsHolding } from '../../stages/pack/orphaning.js';
import type { DeliveryCaches } from './views.js';

/** An object that leaves a cluster. Each of the last two fields is absent unless it is true. */
export interface Removal {
  readonly cluster: string;
  readonly group: string;
  readonly resource: string;
  readonly namespace: string;
  readonly name: string;
  /** The object is no longer delivered, but the cluster keeps it. */
  readonly kept?: true;
  /** It deletes a Namespace, a CRD, a PersistentVolumeClaim or a volume, and with it all that is stored there. */
  readonly takesData?: true;
}

/** Whether the cluster would keep an object that a policy stops delivering, as far as the hub can tell. */
export function isKeptOn(caches: DeliveryCaches, policy: string, ref: ObjectRef, cluster: string): boolean {
  const [object, record] = [caches.object(ref), caches.cluster(cluster)];
  const { keepData, guards, source } = caches.policy(policy);
  const direct = typeof record !== 'string' && isDirect(record);
  return (
    (typeof object !== 'string' && object.markedToKeep === true) ||
    (source === 'none' && guards.orphans) ||
    isKeptAsData(ref, keepData, direct) ||
    (typeof record !== 'string' && !direct && isRecordedAsHolding(record, ref))
  );
}

export function effectOf(ref: ObjectRef, kept: boolean): Pick<Removal, 'kept' | 'takesData'> {
  if (kept) return { kept };
  return holdsData(ref) ? { takesData: true } : {};
}

/** For people. Empty for a plain removal. */
export function describeEffect({ kept, takesData }: Removal): string {
  return takesData ? 'deletes data' : kept ? 'stays on the cluster' : '';
}
