import type { Fields } from '../../util/json.js';
import { fieldsOf, itemsOf, withoutItems } from './fields.js';

/** The paths in a Pod's spec that lead to terms with label keys. Lists on the way are entered. */
const TERMS = [
  ['topologySpreadConstraints'],
  ...['podAffinity', 'podAntiAffinity'].flatMap((affinity) => [
    ['affinity', affinity, 'requiredDuringSchedulingIgnoredDuringExecution'],
    ['affinity', affinity, 'preferredDuringSchedulingIgnoredDuringExecution', 'podAffinityTerm'],
  ]),
];

/**
 * When a Pod is created, the server appends to a term's selector one requirement for each of its `matchLabelKeys` and
 * `mismatchLabelKeys` that the Pod has as a label. A member would append them again, and then refuse the repeated key.
 */
export function withoutLabelKeyRequirements(spec: Fields, labels: Fields): Fields {
  const restore = (value: unknown, path: readonly string[]): unknown => {
    if (Array.isArray(value)) return value.map((item) => restore(item, path));
    const [field, ...rest] = path;
    const fields = fieldsOf(value);
    if (field === undefined) return asWritten(fields, labels);
    return fields[field] === undefined ? value : { ...fields, [field]: restore(fields[field], rest) };
  };
  return fieldsOf(TERMS.reduce<unknown>(restore, spec));
}

function asWritten(term: Fields, labels: Fields): Fields {
  const selector = fieldsOf(term.labelSelector);
  const requirements = itemsOf(selector.matchExpressions);
  const lastFor = (keys: unknown, operator: string): (Fields | undefined)[] =>
    (Array.isArray(keys) ? (keys as string[]) : [])
      .filter((key) => Object.hasOwn(labels, key))
      .map((key) => requirements.findLast((each) => each.key === key && each.operator === operator));
  const appended = [...lastFor(term.matchLabelKeys, 'In'), ...lastFor(term.mismatchLabelKeys, 'NotIn')];
  if (!appended.some(Boolean)) return term;
  return { ...term, labelSelector: withoutItems(selector, 'matchExpressions', (each) => appended.includes(each)) };
}
