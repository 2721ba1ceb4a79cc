import type { KubeObject } from '../api/object.js';
import { groupKind, nameOf } from '../model/object-id.js';
import { valueAt } from '../util/field-path.js';
import type { Fields } from '../util/json.js';
import { otherManagers } from './ownership.js';

export const REPLICAS = ['spec', 'replicas'];

/** The hub's default for each count. It keeps no record of whether the user wrote the count or left it out. */
const DEFAULT_COUNT = 1;
const COUNTS = new Map([
  ['autoscaling/HorizontalPodAutoscaler', ['spec', 'minReplicas']],
  ['batch/Job', ['spec', 'parallelism']],
]);

/** Stored on the member's object, so that every replica can tell whether the hub's count has been edited. */
export interface CountRecord {
  /** The hub's count when Bindery last applied it, or adopted the object. */
  readonly count: number;
  /** The member's count was higher at adoption, and was kept. */
  readonly kept: boolean;
}

export interface CountFacts {
  readonly wanted: number;
  readonly present: unknown;
  readonly record: CountRecord | undefined;
  /** Bindery has never written the object. */
  readonly isAdopting: boolean;
  /** The manifest is another than the one that was last applied. */
  readonly hasChanged: boolean;
  /** A HorizontalPodAutoscaler targets it. */
  readonly isAutoscaled: boolean;
  /** Who, other than kubectl, last wrote the count through the scale subresource. */
  readonly scaler: string | undefined;
}

export interface CountDecision {
  /** Why the member's count stays, if it does. `awaited` means that an edit waits for the autoscaler to go. */
  readonly ceded?: 'kept' | 'scaled' | 'awaited';
  readonly record: CountRecord;
}

export function decideCount(facts: CountFacts): CountDecision {
  const { wanted, present, record, isAdopting, hasChanged, isAutoscaled, scaler } = facts;
  const applied = { count: wanted, kept: false };
  const wouldLower = wanted === DEFAULT_COUNT && typeof present === 'number' && present > wanted;
  if (wouldLower && (isAdopting || record?.kept)) return { ceded: 'kept', record: { count: wanted, kept: true } };
  // A stamp with no count does not show whether a new manifest changed the count. Any but the default may be an edit.
  const mayBeEdited = hasChanged && wanted !== DEFAULT_COUNT && typeof present === 'number';
  const last = record ?? (mayBeEdited ? { count: present, kept: false } : applied);
  const isEdited = last.count !== wanted;
  if (isAutoscaled) return isEdited ? { ceded: 'awaited', record: last } : { ceded: 'scaled', record: applied };
  // Kubernetes's own autoscaler does not target it any more, so what it left behind is not worth adopting.
  const isLeftOver = isAdopting && scaler === 'kube-controller-manager';
  return scaler === undefined || isEdited || isLeftOver ? { record: applied } : { ceded: 'scaled', record: applied };
}

export function countPathOf(manifest: Fields): string[] {
  return COUNTS.get(groupKind(nameOf(manifest))) ?? REPLICAS;
}

export function countOf(manifest: Fields): number | undefined {
  const count = valueAt(manifest, countPathOf(manifest));
  return typeof count === 'number' ? count : undefined;
}

/** An autoscaler writes through the scale subresource. So does `kubectl scale`, which is an edit like any other. */
export function scalerOf(live: KubeObject): string | undefined {
  const scalers = otherManagers(live, REPLICAS).filter(({ subresource }) => subresource === 'scale');
  return scalers.find(({ manager }) => !manager.startsWith('kubectl'))?.manager;
}

export function keptCountMessage(manifest: Fields): string {
  const cause = `the hub's ${DEFAULT_COUNT} may be only a default`;
  const fix = `Set another count on the hub, or scale it to ${DEFAULT_COUNT} on the cluster`;
  return `${countPathOf(manifest).join('.')} stays as it was found on the cluster, since ${cause}. ${fix}`;
}
