import { isDeepStrictEqual } from 'node:util';
import { LAST_APPLIED } from '../../../api/marks.js';
import type { Manifest } from '../../../model/work/manifest.js';
import { isRecord, parseJson, type Fields } from '../../../util/json.js';

/** One field that differs. `before` is absent from an `add`, `after` from a `remove`, and both if it is `hidden`. */
export interface FieldDiff {
  /** As `bindery.dev/ignore-fields` spells it. */
  readonly path: string;
  readonly op: 'add' | 'replace' | 'remove';
  readonly before?: unknown;
  readonly after?: unknown;
  readonly hidden?: true;
}

// All else is hidden, since tools copy a Secret's data into its annotations.
const SHOWN_OF_SECRET = /^\.(type|immutable|metadata\.labels)($|[.[])/;
const IDENTITY = /^\.(apiVersion|kind|metadata\.(name|namespace))$/;
// It is not base64, so a server refuses a printed Secret, and does not store this in place of its data.
const HIDDEN = '(hidden)';

/** The fields in which two versions of an object differ. No value of a Secret is in the result. */
export function diffFields(before: unknown, after: unknown): FieldDiff[] {
  return [...diffAt('', before, after)];
}

/** Undefined if `before` is a work's stub for a large object. */
export function diffManifests(before: Manifest, after: Manifest): FieldDiff[] | undefined {
  if (before.packed) return undefined;
  return diffFields(parseJson(before.text), parseJson(after.text));
}

/** Whether it is a Secret or has one inside, as an object that wraps other manifests may. */
export function holdsSecret(value: unknown): boolean {
  return someRecord(value, isSecret);
}

/** A copy for printing, with a placeholder for each value that a diff would hide. */
export function withoutSecretValues(value: unknown): unknown {
  const visit = (part: unknown, path: string, secretAt: string | undefined): unknown => {
    const secret = secretAt ?? (isSecret(part) ? path : undefined);
    if (isRecord(part)) {
      return Object.fromEntries(
        Object.entries(part).map(([key, item]) => [key, visit(item, path + stepTo(key), secret)]),
      );
    }
    const within = secret === undefined ? undefined : path.slice(secret.length);
    const isShown = within === undefined || SHOWN_OF_SECRET.test(within) || IDENTITY.test(within);
    if (!isShown || path.endsWith(stepTo(LAST_APPLIED))) return HIDDEN;
    return Array.isArray(part) ? part.map((item, index) => visit(item, `${path}[${index}]`, secret)) : part;
  };
  return visit(value, '', undefined);
}

/** `secretAt` is the path of the Secret that the field is in, if it is in one. */
function* diffAt(
  path: string,
  before: unknown,
  after: unknown,
  secretAt?: string,
  isItem = false,
): Generator<FieldDiff> {
  if (isDeepStrictEqual(before, after)) return;
  const secret = secretAt ?? ([before, after].some(isSecret) ? path : undefined);
  // A list's item that comes or goes is shown in one piece, and so is a list in a Secret, whose names would be in paths.
  const isWhole = isItem && (before === undefined || after === undefined);
  const children = isWhole ? [] : childrenOf(before, after, secret !== undefined);
  for (const [step, was, will] of children) yield* diffAt(path + step, was, will, secret, Array.isArray(before));
  if (children.length > 0) return;
  const op = before === undefined ? 'add' : after === undefined ? 'remove' : 'replace';
  const field = { path: path.replace(/^\./, ''), op } as const;
  const hidden =
    (secret !== undefined && !SHOWN_OF_SECRET.test(path.slice(secret.length))) ||
    path.endsWith(stepTo(LAST_APPLIED)) ||
    someRecord([before, after], (record) => isSecret(record) || LAST_APPLIED in record);
  yield hidden
    ? { ...field, hidden }
    : { ...field, ...(op !== 'add' && { before }), ...(op !== 'remove' && { after }) };
}

type Child = readonly [step: string, before: unknown, after: unknown];

/** Empty if the two are to be shown whole. */
function childrenOf(before: unknown, after: unknown, inSecret: boolean): Child[] {
  if (Array.isArray(before) && Array.isArray(after)) return inSecret ? [] : itemsOf(before, after);
  const [was = {}, will = {}] = [before, after];
  if (!isRecord(was) || !isRecord(will)) return [];
  const [old, next] = [new Map(Object.entries(was)), new Map(Object.entries(will))];
  return [...new Set([...old.keys(), ...next.keys()])].sort().map((key) => [stepTo(key), old.get(key), next.get(key)]);
}

/** Items are paired by name unless that would hide a new order, which has meaning in lists such as `env`. */
function itemsOf(before: readonly unknown[], after: readonly unknown[]): Child[] {
  const [old, next] = [byName(before), byName(after)];
  if (old && next) {
    const kept = [...old.keys()].filter((name) => next.has(name));
    const isInOrder = [...next.keys()].filter((name) => old.has(name)).every((name, index) => name === kept[index]);
    const names = [...new Set([...old.keys(), ...next.keys()])];
    if (isInOrder) return names.map((name) => [`[name=${name}]`, old.get(name), next.get(name)]);
  }
  if (![...before, ...after].every(isRecord)) return [];
  const length = Math.max(before.length, after.length);
  return Array.from({ length }, (_, index) => [`[${index}]`, before[index], after[index]]);
}

/** Undefined unless every item has a plain name of its own. */
function byName(items: readonly unknown[]): Map<string, unknown> | undefined {
  const named = new Map<string, unknown>();
  for (const item of items) {
    if (isRecord(item) && typeof item.name === 'string' && /^[\w./:-]+$/.test(item.name)) named.set(item.name, item);
  }
  return named.size === items.length ? named : undefined;
}

function stepTo(key: string): string {
  return /^[A-Za-z_][\w-]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
}

/** A reference to a Secret has the same kind, but neither metadata nor data. */
function isSecret(value: unknown): boolean {
  return isRecord(value) && value.kind === 'Secret' && ['metadata', 'data', 'stringData'].some((key) => key in value);
}

function someRecord(value: unknown, test: (record: Fields) => boolean): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return (isRecord(value) && test(value)) || Object.values(value).some((child) => someRecord(child, test));
}
