import { isRecord, parseOrUndefined } from '../../util/json.js';
import type { ManifestEntry } from './work.js';

/** By content hash, so that a manifest edited by hand no longer has a record. */
export function recordsText(entries: readonly ManifestEntry[]): string {
  const recorded = entries.filter((entry) => entry.uid !== '');
  return JSON.stringify(
    Object.fromEntries(
      recorded.map(({ manifest, ref, uid, resourceVersion, renderHash }) => [
        manifest.hash,
        [ref.resource, uid, resourceVersion, ...(renderHash ? [renderHash.hash, ...renderHash.reads] : [])],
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
export function reportedText(entries: readonly ManifestEntry[]): string | undefined {
  return entries.flatMap(({ reported }, ordinal) => (reported ? [ordinal] : [])).join(',') || undefined;
}

export function reportedOrdinals(text: string | undefined): Set<number> {
  return new Set(text?.match(/\d+/g)?.map(Number));
}
