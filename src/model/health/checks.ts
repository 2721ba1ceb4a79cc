// The parts that the rules for each kind are made of.
import type { KubeObject } from '../../api/object.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import type { Fields } from '../../util/json.js';

/** Undefined if all is well, or else what is not. */
export type Check = (live: KubeObject) => string | undefined;

export const UNOBSERVED = 'its controller has not seen its latest change';

export function firstProblem(checks: readonly Check[], live: KubeObject): string | undefined {
  for (const check of checks) {
    const why = check(live);
    if (why !== undefined) return why;
  }
  return undefined;
}

export const numberAt = (live: KubeObject, ...path: string[]): number => Number(valueAt(live, path) ?? 0);

export function conditionsOf(live: KubeObject): Fields[] {
  return recordsIn(valueAt(live, ['status', 'conditions']));
}

export function conditionOf(live: KubeObject, type: string): Fields | undefined {
  return conditionsOf(live).find((each) => each.type === type);
}

/** A condition's message is left out, since it may quote a manifest or a Secret. So is a reason that is no mere word. */
export function reasonIn(holder: unknown): string {
  const reason = valueAt(holder, ['reason']);
  return typeof reason === 'string' && /^[\w,:.-]{1,100}$/.test(reason) ? ` (${reason})` : '';
}

export function describeCondition(found: Fields): string {
  const status = found.status === 'True' || found.status === 'False' ? found.status : 'Unknown';
  return `its condition ${String(found.type)} is ${status}${reasonIn(found)}`;
}

/** For kinds whose controllers are known, so that their reasons can be repeated as they are. */
export function condition(type: string, expected: 'True' | 'False', need: 'required' | 'optional' = 'required'): Check {
  return (live) => {
    const { status, reason } = (conditionOf(live, type) ?? {}) as { status?: string; reason?: string };
    if (status === undefined) return need === 'required' ? `it has no condition ${type} yet` : undefined;
    return status === expected ? undefined : `its condition ${type} is ${status}${reason ? ` (${reason})` : ''}`;
  };
}

export function atLeast(field: string, needed: (live: KubeObject) => number, state: string): Check {
  return (live) => {
    const [have, need] = [numberAt(live, 'status', field), needed(live)];
    return have < need ? `${have} of the ${need} Pods that it needs are ${state}` : undefined;
  };
}

export function whyUnobserved(live: KubeObject, report: unknown): string | undefined {
  const isBehind = Number(valueAt(report, ['observedGeneration']) ?? 0) < (live.metadata.generation ?? 0);
  return isBehind ? UNOBSERVED : undefined;
}

/** For kinds that always report the generation, so that a status without it is one that no controller has written. */
export const observed: Check = (live) => whyUnobserved(live, live.status);

export const noReplicaFailure = condition('ReplicaFailure', 'False', 'optional');

export const scheduled = (live: KubeObject): number => numberAt(live, 'status', 'desiredNumberScheduled');

export const isOnDelete = (live: KubeObject): boolean =>
  valueAt(live, ['spec', 'updateStrategy', 'type']) === 'OnDelete';

/** How many of a StatefulSet's Pods its strategy replaces by itself. */
export function statefulUpdates(live: KubeObject, replicas: number): number {
  return isOnDelete(live) ? 0 : replicas - numberAt(live, 'spec', 'updateStrategy', 'rollingUpdate', 'partition');
}

export const daemonsRolledOut: readonly Check[] = [
  observed,
  atLeast('updatedNumberScheduled', (live) => (isOnDelete(live) ? 0 : scheduled(live)), 'updated'),
  atLeast('numberAvailable', scheduled, 'available'),
];

export const established: readonly Check[] = [condition('NamesAccepted', 'True'), condition('Established', 'True')];

export const hasNoAddress = (live: KubeObject): boolean =>
  recordsIn(valueAt(live, ['status', 'loadBalancer', 'ingress'])).length === 0;

export const isLoadBalancer = (service: object): boolean => valueAt(service, ['spec', 'type']) === 'LoadBalancer';

export const loadBalancerHasAddress: Check = (live) =>
  isLoadBalancer(live) && hasNoAddress(live) ? 'its load balancer has no address yet' : undefined;
