import { groupOf } from '../api/identity.js';
import { ApiError } from '../kube/errors.js';
import type { Attempt, Wish } from './goal.js';

const AUTOSCALERS = { group: 'autoscaling', version: 'v1', resource: 'horizontalpodautoscalers' };

interface Autoscaler {
  spec?: { scaleTargetRef?: { apiVersion?: string; kind?: string; name?: string } };
}

/** Whether a HorizontalPodAutoscaler targets the object. With no right to see any, none does. */
export async function isAutoscaled({ target, address }: Attempt<Wish>): Promise<boolean> {
  const { type, namespace, name } = address;
  if (namespace === undefined) return false;
  const targetsIt = ({ spec }: Autoscaler): boolean => {
    const ref = spec?.scaleTargetRef;
    return ref?.name === name && ref.kind === type.kind && (!ref.apiVersion || groupOf(ref.apiVersion) === type.group);
  };
  try {
    for await (const { items } of target.client.list<Autoscaler>(AUTOSCALERS, { namespace })) {
      if (items.some(targetsIt)) return true;
    }
  } catch (error) {
    if (!(error instanceof ApiError && [403, 404].includes(error.status))) throw error;
  }
  return false;
}
