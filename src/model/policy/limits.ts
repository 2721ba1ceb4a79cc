import type { BindingPolicy, LabelSelector } from '../../api/policy.js';
import { sum } from '../../util/collections.js';

/** Compiling a policy takes far more memory than its text does, so its size is checked first. */
const LIMITS = {
  clauses: 5_000,
  selectors: 10_000,
  resources: 10_000,
  'names, labels and values': 100_000,
};

/** What a policy has too much of, if anything. It only counts, and is safe on a spec that no schema has validated. */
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
    excess('clauses', clauses.length) ??
    excess('selectors', sum(selectorLists(), lengthOf)) ??
    excess('resources', resources()) ??
    excess('names, labels and values', names() + sum(selectorLists().flat(), termsIn))
  );
}

function excess(what: keyof typeof LIMITS, found: number): string | undefined {
  if (found <= LIMITS[what]) return undefined;
  return `spec has ${found} ${what}, and the limit is ${LIMITS[what]}. Split the policy; until then it adds and removes nothing.`;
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
