import { minBy, obtain } from '../../util/collections.js';
import { isRecord } from '../../util/json.js';

export interface ReportedCondition {
  readonly type: string;
  readonly [field: string]: unknown;
}

export const TIMED_OUT = 'ProgressDeadlineExceeded';

// These are absent or False when all is well, so one True decides. Flux reads the last two on any kind.
const TROUBLE = new Set(['ReplicaFailure', 'Stalled', 'Reconciling']);

export function isTrouble(type: string): boolean {
  return TROUBLE.has(type);
}

export function isConditionList(value: unknown): value is ReportedCondition[] {
  return Array.isArray(value) && value.every((item) => isRecord(item) && typeof item.type === 'string');
}

export function conditionsOf({ conditions }: Record<string, unknown>): ReportedCondition[] {
  return isConditionList(conditions) ? conditions : [];
}

/** `lists` come from those of the `members` that have any conditions. */
export function mergeConditions(lists: readonly ReportedCondition[][], members: number): ReportedCondition[] {
  const byType = new Map<string, ReportedCondition[]>();
  for (const list of lists) {
    // A type that one member repeats must not stand in for another member.
    for (const [type, condition] of new Map(list.map((each) => [each.type, each]))) {
      obtain(byType, type, () => []).push(condition);
    }
  }
  return [...byType].map(([type, entries]) => mergeCondition(type, entries, members));
}

/** The first of equals. */
export function latest(entries: readonly ReportedCondition[]): ReportedCondition | undefined {
  return minBy(entries, (entry) => -(Date.parse(String(entry.lastTransitionTime ?? entry.lastUpdateTime)) || 0));
}

function mergeCondition(type: string, entries: readonly ReportedCondition[], members: number): ReportedCondition {
  const having = (status: string): ReportedCondition[] => entries.filter((entry) => entry.status === status);
  const [trues, falses] = [having('True'), having('False')];
  const chosen = (TROUBLE.has(type) || trues.length === members ? latest(trues) : undefined) ??
    latest(falses.filter(({ reason }) => reason === TIMED_OUT)) ??
    latest(falses) ??
    latest(having('Unknown')) ?? {
      ...latest(entries),
      type,
      status: 'Unknown',
      reason: 'NotReported',
      message: `${trues.length} of ${members} clusters report this condition as True.`,
    };
  if (entries.every((entry) => entry.observedGeneration === undefined)) return chosen;
  const generations = entries.map((entry) => entry.observedGeneration ?? 0);
  return { ...chosen, observedGeneration: entries.length < members ? 0 : minBy(generations, Number) };
}
