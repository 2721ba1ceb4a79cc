// What some built-in kinds need beyond the general rules. Each function changes `merged` in place.
import type { KubeObject } from '../../api/object.js';
import type { Status } from '../../model/status/work-status.js';
import { recordsIn } from '../../util/field-path.js';
import { canonicalJson } from '../../util/json.js';
import { keepHighest, put, recordAt } from './aggregate-values.js';

export function amendCollisions(merged: Status, _members: readonly Status[], object: KubeObject): void {
  keepHighest(merged, recordAt(object, 'status'), 'collisionCount');
}

export function amendStatefulSet(merged: Status, members: readonly Status[], object: KubeObject): void {
  amendCollisions(merged, members, object);
  // Readers take equal revisions, even two absent ones, for a finished rollout.
  const rolling = members.find((member) => member.currentRevision !== member.updateRevision);
  if (!rolling) return;
  for (const field of ['currentRevision', 'updateRevision']) put(merged, field, rolling[field]);
}

export function amendPod(merged: Status, members: readonly Status[], object: KubeObject): void {
  const present = recordAt(object, 'status');
  merged.phase ??= members.length > 0 && members.every((member) => member.phase) ? 'Running' : 'Pending';
  put(merged, 'qosClass', present.qosClass ?? merged.qosClass);

  // The API refuses to see a container come back that is not meant to restart, but lets its entry go.
  const restarts = recordAt(object, 'spec').restartPolicy === 'Always';
  const lists = ['ephemeralContainerStatuses', ...(restarts ? [] : ['initContainerStatuses', 'containerStatuses'])];
  for (const field of lists) {
    const ended = new Set(recordsIn(present[field]).flatMap((each) => (hasEnded(each) ? [each.name] : [])));
    if (recordsIn(merged[field]).some((each) => ended.has(each.name) && !hasEnded(each))) put(merged, field, undefined);
  }
}

export function amendVolumeClaim(merged: Status): void {
  merged.phase ??= 'Pending';
}

/** Each cluster has addresses of its own, and readers take any address for readiness: so all of them, or none. */
export function amendAddresses(merged: Status, members: readonly Status[], object: KubeObject): void {
  const lists = members.map((member) => recordsIn(recordAt(member, 'loadBalancer').ingress));
  const mayHaveAddresses = object.kind === 'Ingress' || recordAt(object, 'spec').type === 'LoadBalancer';
  const isReady = mayHaveAddresses && lists.length > 0 && lists.every((list) => list.length > 0);
  const distinct = new Map(lists.flat().map((address) => [canonicalJson(address), address]));
  merged.loadBalancer = isReady ? { ingress: [...distinct.values()] } : {};
}

function hasEnded(container: Status): boolean {
  return recordAt(container, 'state').terminated !== undefined;
}
