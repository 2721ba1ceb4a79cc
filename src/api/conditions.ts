export interface Condition {
  type: string;
  /** Only Gardener's conditions have `Progressing`. */
  status: 'True' | 'False' | 'Unknown' | 'Progressing';
  reason: string;
  message: string;
  observedGeneration?: number;
}

export interface StoredCondition extends Condition {
  lastTransitionTime: string;
  lastUpdateTime?: string;
}

/** Sets `findings` among `present`. Conditions of other types stay, and so does each time that is still true. */
export function withConditions(
  present: readonly StoredCondition[],
  findings: readonly Condition[],
  now: Date,
): StoredCondition[] {
  const time = timestampOf(now);
  const conditions = new Map(present.map((condition) => [condition.type, condition]));
  for (const finding of findings) {
    const old = conditions.get(finding.type);
    const sameStatus = old?.status === finding.status;
    const sameWords = sameStatus && old.reason === finding.reason && old.message === finding.message;
    if (sameWords && (finding.observedGeneration ?? old.observedGeneration) === old.observedGeneration) continue;
    // KubeStellar v0.22 requires lastUpdateTime; later schemas prune it.
    conditions.set(finding.type, {
      ...finding,
      lastTransitionTime: sameStatus ? old.lastTransitionTime : time,
      lastUpdateTime: time,
    });
  }
  return [...conditions.values()];
}

/** To the second, as the API server stores it. */
export function timestampOf(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, 'Z');
}
