import {
  DRIFT,
  IGNORE_FIELDS,
  KEEP_DATA,
  MAX_REMOVALS,
  ON_DELETE,
  PRIORITY,
  RECREATE,
  SUSPEND,
} from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import { quote } from '../../util/text.js';
import { parseFieldPaths } from '../ignore-fields.js';
import { FROZEN, isTypoOf, misspeltStrategies, STRATEGY_ANNOTATIONS, STRATEGY_CHECKS } from './strategies.js';

const WHOLE_NUMBER = /^\s*-?\d{1,9}\s*$/;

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

/** Undefined if the annotation is absent. A misspelt value counts as "true", which deletes less. */
export function keepDataOf(metadata: Pick<Metadata, 'annotations'> | undefined): boolean | undefined {
  const text = metadata?.annotations?.[KEEP_DATA];
  return text === undefined ? undefined : text !== 'false';
}

/** Decides between policies that render one object differently. A misspelt value counts as none. */
export function priorityOf({ annotations }: Pick<Metadata, 'annotations'>): number {
  const text = annotations?.[PRIORITY] ?? '';
  return WHOLE_NUMBER.test(text) ? Number(text) : 0;
}

/** The annotations that tell a direct member how to apply. They are copied to the ManifestWorks as they are written. */
export type ApplyOptions = Readonly<Record<string, string>>;

export const APPLY_OPTIONS = [DRIFT, IGNORE_FIELDS, RECREATE];
/** A Binding has no guards of its own. */
export const BINDING_OPTIONS = [KEEP_DATA, ...APPLY_OPTIONS];
const OPTIONS = [MAX_REMOVALS, SUSPEND, ON_DELETE, ...BINDING_OPTIONS, PRIORITY, ...STRATEGY_ANNOTATIONS];

export function applyOptionsOf({ annotations = {} }: Pick<Metadata, 'annotations'>): ApplyOptions {
  const present = APPLY_OPTIONS.filter((key) => key in annotations);
  return Object.fromEntries(present.map((key) => [key, annotations[key] ?? '']));
}

/** Differs whenever the options, or what is wrong with them, could. */
export function guardsVersion(metadata: Pick<Metadata, 'annotations'> | undefined): string {
  const values = OPTIONS.map((key) => metadata?.annotations?.[key]);
  const typos = typosIn(metadata?.annotations, OPTIONS);
  return typos.length === 0 && values.every((value) => value === undefined) ? '' : JSON.stringify([values, typos]);
}

const LIMIT_FIX = 'write a count such as "5", or a percentage up to "100%". Until then every removal is held.';

/** For each option, what is wrong with a value of it. */
const CHECKS = new Map<string, (text: string) => string[]>([
  [MAX_REMOVALS, (text) => (parseLimit(text) ? [] : [LIMIT_FIX])],
  [SUSPEND, oneOf(['true', 'false'], 'true')],
  [ON_DELETE, oneOf(['orphan', 'delete'], 'orphan')],
  [DRIFT, oneOf(['strict', 'default'], 'default')],
  [IGNORE_FIELDS, (text) => parseFieldPaths(text).problems],
  [RECREATE, oneOf(['true', 'false'], 'false')],
  [PRIORITY, (text) => (WHOLE_NUMBER.test(text) ? [] : ['write a whole number such as "10". It counts as "0".'])],
  ...STRATEGY_CHECKS,
]);

export function optionProblems({ annotations = {} }: Pick<Metadata, 'annotations'>, options = OPTIONS): string[] {
  const typos = typosIn(annotations, options);
  const ofKeys = typos.map(([key, meant]) => {
    const hint = `Annotation ${quote(key)} has no effect. Did you mean ${meant}?`;
    return misspeltStrategies({ annotations }).includes(meant) ? `${hint} ${FROZEN}` : hint;
  });
  const ofValues = options.flatMap((key) => {
    const text = annotations[key];
    if (text === undefined) return [];
    return (CHECKS.get(key)?.(text) ?? []).map((problem) => `Annotation ${key} is ${quote(text)}: ${problem}`);
  });
  return [...ofKeys, ...ofValues];
}

function oneOf(values: readonly string[], fallback: string): (text: string) => string[] {
  const fix = `write ${values.map((value) => `"${value}"`).join(' or ')}. It counts as "${fallback}".`;
  return (text) => (values.includes(text) ? [] : [fix]);
}

/** Keys that are nearly an option's, each with the one that was probably meant. */
function typosIn(annotations: Metadata['annotations'], options: readonly string[]): [string, string][] {
  return Object.keys(annotations ?? {})
    .filter((key) => key.startsWith('bindery') && !OPTIONS.includes(key))
    .sort()
    .flatMap((key) =>
      options.filter((option) => isTypoOf(key, option)).map((option): [string, string] => [key, option]),
    );
}

function parseLimit(text: string): RemovalLimit | undefined {
  const [, count, percentage] = /^\s*(?:(\d{1,9})|(\d{1,3}(?:\.\d{1,3})?)%)\s*$/.exec(text) ?? [];
  if (count !== undefined) return { amount: Number(count), percent: false };
  return Number(percentage) <= 100 ? { amount: Number(percentage), percent: true } : undefined;
}
