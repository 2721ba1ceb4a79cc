// `kubectl apply` takes every null out of a custom resource before it sends it, without a word. A merge that was meant
// to delete a field would then deliver it. Only kubectl's record of the file still shows the null.
import { isDeepStrictEqual } from 'node:util';
import { LAST_APPLIED } from '../../api/marks.js';
import type { Override } from '../../api/override.js';
import { valueAt } from '../../util/field-path.js';
import { isRecord, parseOrUndefined } from '../../util/json.js';
import type { Position } from './fault.js';
import { excessIn } from './limits.js';

/** The annotations that `droppedNulls` needs, which are none for most Overrides. */
export function recordOfNulls({ metadata }: Override): Record<string, string> | undefined {
  const text = metadata.annotations?.[LAST_APPLIED];
  return text !== undefined && /:\s*null/.test(text) ? { [LAST_APPLIED]: text } : undefined;
}

/** For each rule, the places in its `merge` where the file had a null that the stored rule lacks. */
export function droppedNulls(override: Override): Position[][] {
  const applied = valueAt(parseOrUndefined(recordOfNulls(override)?.[LAST_APPLIED]), ['spec']);
  if (!isRecord(applied) || !Array.isArray(applied.rules) || excessIn(applied) !== undefined) return [];
  return applied.rules.map((rule: unknown, index) => {
    const places: Position[] = [];
    const sent = withoutNulls(valueAt(rule, ['merge']) ?? {}, ['merge'], places);
    // If anything else differs, the rule has been changed in another way since, and the record is out of date.
    return isDeepStrictEqual(sent, override.spec?.rules?.[index]?.merge) ? places : [];
  });
}

function withoutNulls(value: unknown, at: Position, places: Position[]): unknown {
  if (Array.isArray(value)) return value.map((item, index) => withoutNulls(item, [...at, index], places));
  if (!isRecord(value)) return value;
  const kept: [string, unknown][] = [];
  for (const [key, item] of Object.entries(value)) {
    if (item === null) places.push([...at, key]);
    else kept.push([key, withoutNulls(item, [...at, key], places)]);
  }
  return Object.fromEntries(kept);
}
