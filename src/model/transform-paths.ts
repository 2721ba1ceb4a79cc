import { isRecord, parseOrUndefined } from '../util/json.js';
import { isPropertyName } from './property-names.js';

/** The keys that lead from an object to one of its fields. */
export type Path = readonly string[];

const STEP = /\.([\p{L}_][\p{L}\p{Nd}_]*)|\[("[^"\\]*(?:\\.[^"\\]*)*")\]/uy;
const MAX_PATH_LENGTH = 1_000;

/** The path, or why it cannot be removed. */
export function parsePath(text: string): Path | string {
  if (text.length > MAX_PATH_LENGTH) return `is longer than ${MAX_PATH_LENGTH} characters`;
  if (!text.startsWith('$')) return 'must start with $, as in $.spec.replicas';
  const path: string[] = [];
  for (let at = 1; at < text.length; at = STEP.lastIndex) {
    STEP.lastIndex = at;
    const [, name, literal] = STEP.exec(text) ?? [];
    const key = name ?? (parseOrUndefined(literal) as string | undefined);
    if (key === undefined) {
      return `cannot be read at character ${at + 1}: each step is .name or ["name"], with no index, * or filter`;
    }
    path.push(key);
  }
  const holdsIdentity = path.length === 0 || (path.length === 1 && path[0] === 'metadata') || isIdentity(path);
  return holdsIdentity ? "would remove the object's apiVersion, kind, name or namespace; name another field" : path;
}

export function isIdentity(path: readonly (string | number)[]): boolean {
  const [first, second] = path;
  if (path.length === 1) return first === 'apiVersion' || first === 'kind';
  return path.length === 2 && first === 'metadata' && (second === 'name' || second === 'namespace');
}

/** Changes the object in place. A path that leads nowhere, or into a list, removes nothing. */
export function removeAt(object: unknown, [key, ...rest]: Path): void {
  if (key === undefined || !isRecord(object) || !Object.hasOwn(object, key)) return;
  if (rest.length === 0) delete object[key];
  else removeAt(object[key], rest);
}

export function pathText(path: readonly (string | number)[]): string {
  const isName = (key: string | number): boolean => typeof key === 'string' && isPropertyName(key);
  return `$${path.map((key) => (isName(key) ? `.${key}` : `[${JSON.stringify(key)}]`)).join('')}`;
}
