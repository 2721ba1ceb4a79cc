// The rules that hold for a status of any kind. Undefined means that a value is left out.
import type { Status } from '../../model/status/work-status.js';
import { minBy, obtain } from '../../util/collections.js';
import { isRecord } from '../../util/json.js';

const TROUBLE_COUNTS = new Set([
  'unavailableReplicas',
  'numberUnavailable',
  'numberMisscheduled',
  'failed',
  'collisionCount',
  'restartCount',
  'exitCode',
]);
/** Worst first. Whether any other phase is good or bad depends on the kind. */
const TROUBLE_PHASES = ['Failed', 'Lost', 'Unknown', 'Pending'];
const EARLIEST_TIMES = /^(startTime|startedAt|lastSuccessfulTime)$/;
const LATEST_TIMES = /^(completionTime|finishedAt|last\w*Time)$/;
/** List items that differ in one of these are about different things. */
const IDENTIFIERS = ['name', 'type'];
const MAX_DEPTH = 100;

export function mergeFields(members: readonly Status[], depth = 0): Status {
  const byField = new Map<string, unknown[]>();
  for (const member of members) {
    for (const [field, value] of Object.entries(member)) {
      if (value !== null && value !== undefined) obtain(byField, field, () => []).push(value);
    }
  }
  const merged = [...byField].map(([field, values]) => [field, merge(field, values, members.length, depth)] as const);
  // fromEntries, unlike assignment, keeps a key named __proto__.
  return Object.fromEntries(merged.filter(([, value]) => value !== undefined));
}

export function recordAt(holder: Status, field: string): Status {
  const value = holder[field];
  return isRecord(value) ? value : {};
}

export function put(merged: Status, field: string, value: unknown): void {
  if (value === undefined) Reflect.deleteProperty(merged, field);
  else merged[field] = value;
}

export function earliestTime(values: readonly unknown[]): string | undefined {
  return minBy(values.filter(isTime), (time) => Date.parse(time));
}

export function latestTime(values: readonly unknown[]): string | undefined {
  return minBy(values.filter(isTime), (time) => -Date.parse(time));
}

/** For a counter that the API does not let fall. */
export function keepHighest(merged: Status, present: Status, field: string): void {
  if (present[field] !== undefined && Number(present[field]) >= Number(merged[field] ?? 0)) {
    merged[field] = present[field];
  }
}

/** `values` come from those of the `members` that have the field. */
function merge(field: string, values: readonly unknown[], members: number, depth: number): unknown {
  const isEverywhere = values.length === members;
  if (values.every(isNumber)) {
    const counts = isEverywhere ? values : [...values, 0];
    return counts.reduce((kept, next) => ((TROUBLE_COUNTS.has(field) ? next > kept : next < kept) ? next : kept));
  }
  if (values.every((value) => typeof value === 'boolean')) return isEverywhere && values.every(Boolean);
  if (field === 'conditions' && values.every(isConditionList)) return mergeConditions(values, members);
  if (isEverywhere && values.every((value) => value === values[0])) return values[0];
  if (field === 'phase' && values.every((value) => typeof value === 'string')) {
    return TROUBLE_PHASES.find((phase) => values.includes(phase));
  }
  if (!isEverywhere || depth > MAX_DEPTH) return undefined;
  if (values.every(isRecord)) return mergeFields(values, depth + 1);
  if (values.every((value): value is unknown[] => Array.isArray(value))) return mergeLists(values, depth + 1);
  if (!values.every(isTime)) return undefined;
  if (EARLIEST_TIMES.test(field)) return earliestTime(values);
  return LATEST_TIMES.test(field) ? latestTime(values) : undefined;
}

function mergeLists(lists: readonly unknown[][], depth: number): unknown[] | undefined {
  const length = lists[0]?.length ?? 0;
  if (lists.some((list) => list.length !== length)) return undefined;
  const merged: unknown[] = [];
  for (let index = 0; index < length; index++) {
    const items = lists.map((list) => list[index]);
    const item = merge('', items, items.length, depth);
    if (item === undefined || (isRecord(item) && !standsFor(item, items.filter(isRecord)))) return undefined;
    merged.push(item);
  }
  return merged;
}

/** False if merging took away what the items were about. */
function standsFor(merged: Status, items: readonly Status[]): boolean {
  if (Object.keys(merged).length === 0) return items.every((item) => Object.keys(item).length === 0);
  return IDENTIFIERS.every((field) => field in merged || items.every((item) => typeof item[field] !== 'string'));
}

function isNumber(value: unknown): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint';
}

function isTime(value: unknown): value is string {
  return typeof value === 'string' && /^\d{4}-\d\d-\d\dT/.test(value) && !Number.isNaN(Date.parse(value));
}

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
function mergeConditions(lists: readonly ReportedCondition[][], members: number): ReportedCondition[] {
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
