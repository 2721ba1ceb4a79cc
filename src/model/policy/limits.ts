import type { BindingPolicy, LabelSelector } from '../../api/policy.js';
import { sum } from '../../util/collections.js';

/**
 * What a policy has too much of, if anything. Compiling a policy takes far more memory than its text does, so this is
 * asked first. It only counts, and is safe on a spec that no schema has validated.
 */
export function excessIn(spec: BindingPolicy['spec']): string | undefined {
  const clauses = listOf(spec?.downsync);
  const selectorLists = (): (readonly (LabelSelector | null)[])[] => [
    listOf(spec?.clusterSelectors),
    ...clauses.flatMap((clause) => [listOf(clause?.namespaceSelectors), listOf(clause?.objectSelectors)]),
  ];
  const names = (): number =>
    sum(clauses, (clause) => sum([clause?.namespaces, clause?.objectNames, clause?.statusCollectors], lengthOf));
  const resources = (): number => sum(clauses, (clause) => lengthOf(clause?.resources));
  return (
    excess('clauses', 5_000, clauses.length) ??
    excess('selectors', 10_000, sum(selectorLists(), lengthOf)) ??
    excess('resources', 10_000, resources()) ??
    excess('names, labels and values', 100_000, names() + sum(selectorLists().flat(), termsIn))
  );
}

function excess(what: string, limit: number, found: number): string | undefined {
  if (found <= limit) return undefined;
  return `spec has ${found} ${what}, and the limit is ${limit}. Split the policy; until then it adds and removes nothing.`;
}

function termsIn(selector: LabelSelector | null): number {
  const ofExpressions = sum(listOf(selector?.matchExpressions), (expression) => 1 + lengthOf(expression?.values));
  return Object.keys(selector?.matchLabels ?? {}).length + ofExpressions;
}

function listOf<T>(list: readonly T[] | undefined): readonly (T | null)[] {
  return Array.isArray(list) ? (list as readonly T[]) : [];
}

function lengthOf(list: readonly unknown[] | undefined): number {
  return listOf(list).length;
}
