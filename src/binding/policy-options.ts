import { distance } from 'fastest-levenshtein';
import { MAX_REMOVALS, ON_DELETE, SUSPEND } from '../api/marks.js';
import type { Metadata } from '../api/object.js';
import { quote } from '../runtime/text.js';

export interface RemovalLimit {
  readonly amount: number;
  readonly percent: boolean;
}

/** A policy's guards against mistakes. One that is misspelt is taken at its strictest. */
export interface Guards {
  readonly limit: RemovalLimit | undefined;
  readonly suspended: boolean;
  /** Its objects stay on the members when it is deleted. */
  readonly orphans: boolean;
}

export const UNGUARDED: Guards = { limit: undefined, suspended: false, orphans: false };

export function guardsOf(metadata: Pick<Metadata, 'annotations'> | undefined): Guards {
  const { [MAX_REMOVALS]: limit, [SUSPEND]: suspend, [ON_DELETE]: onDelete } = metadata?.annotations ?? {};
  return {
    limit: limit === undefined ? undefined : (parseLimit(limit) ?? { amount: 0, percent: false }),
    suspended: (suspend ?? 'false') !== 'false',
    orphans: (onDelete ?? 'delete') !== 'delete',
  };
}

/** Differs whenever the guards, or what is wrong with them, could. */
export function guardsVersion(metadata: Pick<Metadata, 'annotations'> | undefined): string {
  const values = [MAX_REMOVALS, SUSPEND, ON_DELETE].map((key) => metadata?.annotations?.[key]);
  const slips = slipsIn(metadata?.annotations);
  return slips.length === 0 && values.every((value) => value === undefined) ? '' : JSON.stringify([values, slips]);
}

export function optionProblems({ annotations = {} }: Pick<Metadata, 'annotations'>): string[] {
  const check = (key: string, isValid: (text: string) => boolean, fix: string, meanwhile: string): string[] => {
    const text = annotations[key];
    return text === undefined || isValid(text) ? [] : [`Annotation ${key} is ${quote(text)}: ${fix}. ${meanwhile}.`];
  };
  return [
    ...slipsIn(annotations).map(([key, meant]) => `Annotation ${quote(key)} has no effect. Did you mean ${meant}?`),
    ...check(
      MAX_REMOVALS,
      (text) => parseLimit(text) !== undefined,
      'write a count such as "5", or a percentage up to "100%"',
      'Until then every removal is held',
    ),
    ...check(SUSPEND, (text) => /^(true|false)$/.test(text), 'write "true" or "false"', 'It counts as "true"'),
    ...check(
      ON_DELETE,
      (text) => /^(orphan|delete)$/.test(text),
      'write "orphan" or "delete"',
      'It counts as "orphan"',
    ),
  ];
}

/** Keys that are nearly a guard's, each with the one that was probably meant. */
function slipsIn(annotations: Metadata['annotations'] = {}): [string, string][] {
  const known = [MAX_REMOVALS, SUSPEND, ON_DELETE];
  return Object.keys(annotations)
    .filter((key) => key.startsWith('bindery') && key.length < 40 && !known.includes(key))
    .sort()
    .flatMap((key) =>
      known.filter((guard) => distance(guard, key) <= 3).map((guard): [string, string] => [key, guard]),
    );
}

function parseLimit(text: string): RemovalLimit | undefined {
  const [, count, percentage] = /^\s*(?:(\d{1,9})|(\d{1,3}(?:\.\d{1,3})?)%)\s*$/.exec(text) ?? [];
  if (count !== undefined) return { amount: Number(count), percent: false };
  return Number(percentage) <= 100 ? { amount: Number(percentage), percent: true } : undefined;
}
