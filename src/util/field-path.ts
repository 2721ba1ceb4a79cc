import { isRecord } from './json.js';

/** A step is a field's name, or a list's item, which is known by its `name`. */
export type Path = readonly (string | { readonly name?: unknown })[];

export function valueAt(value: unknown, path: Path): unknown {
  return path.reduce<unknown>((parent, step) => {
    if (typeof step === 'string') return isRecord(parent) ? parent[step] : undefined;
    return recordsIn(parent).find(({ name }) => name === step.name);
  }, value);
}

export function recordsIn(list: unknown): Record<string, unknown>[] {
  return Array.isArray(list) ? list.filter(isRecord) : [];
}

/** A copy with the field set, or left out if `leaf` is undefined. A list gains no item. */
export function withValue<T>(value: T, [step, ...rest]: Path, leaf: unknown): T {
  if (step === undefined) return leaf as T;
  if (leaf === undefined && valueAt(value, [step, ...rest]) === undefined) return value;
  if (typeof step === 'string') {
    const parent: Record<string, unknown> = isRecord(value) ? value : {};
    return { ...parent, [step]: withValue(parent[step], rest, leaf) } as T;
  }
  if (!Array.isArray(value)) return value;
  const isNamed = (item: unknown): boolean => valueAt(item, ['name']) === step.name;
  return value.map((item: unknown) => (isNamed(item) ? withValue(item, rest, leaf) : item)) as T;
}
