import { isRecord, parseOrUndefined } from '../../util/json.js';
import type { Slot } from './work.js';

/** By content hash, so that a manifest edited by hand no longer has a record. */
export function recordsText(slots: readonly Slot[]): string {
  const recorded = slots.filter((slot) => slot.uid !== '');
  return JSON.stringify(
    Object.fromEntries(
      recorded.map(({ manifest, ref, uid, resourceVersion, recipe }) => [
        manifest.hash,
        [ref.resource, uid, resourceVersion, ...(recipe ? [recipe.hash, ...recipe.reads] : [])],
      ]),
    ),
  );
}

export function recordsOf(text: string | undefined): Map<string, string[]> {
  // If they were damaged by hand each object is read again, and the next write mends them.
  const parsed = parseOrUndefined(text);
  const isStrings = (value: unknown): value is string[] =>
    Array.isArray(value) && value.every((item) => typeof item === 'string');
  const entries = Object.entries(isRecord(parsed) ? parsed : {});
  return new Map(entries.flatMap(([hash, record]) => (isStrings(record) ? [[hash, record] as const] : [])));
}

/** The places, from 0, of the manifests whose status is asked for. */
export function reportedText(slots: readonly Slot[]): string | undefined {
  return slots.flatMap(({ reported }, ordinal) => (reported ? [ordinal] : [])).join(',') || undefined;
}

export function reportedOrdinals(text: string | undefined): Set<number> {
  return new Set(text?.match(/\d+/g)?.map(Number));
}
