import { canonicalJson, isRecord } from '../../util/json.js';

/** A server leaves a built-in type's zeros out, and fills some in. It keeps a custom type's as they were written. */
export function sameStatus(a: unknown, b: unknown, builtIn: boolean): boolean {
  const [left, right] = [a, b].map((status) => canonicalJson(normal(status, builtIn) ?? {}));
  return left === right;
}

function normal(value: unknown, builtIn: boolean): unknown {
  if (Array.isArray(value)) return builtIn && value.length === 0 ? undefined : value.map((of) => normal(of, builtIn));
  if (!isRecord(value)) return value === null || (builtIn && !value) ? undefined : value;
  const kept = Object.entries(value)
    .map(([key, item]) => [key, normal(item, builtIn)] as const)
    .filter(([, item]) => item !== undefined);
  return builtIn && kept.length === 0 ? undefined : Object.fromEntries(kept);
}
