import type { KubeObject } from '../api/object.js';
import { recordsIn, valueAt } from '../util/field-path.js';

/** A workload's `spec.selector`, as the text of a label selector. */
export function podSelectorOf(workload: KubeObject): string {
  const selector = (field: string): unknown => valueAt(workload, ['spec', 'selector', field]);
  const expressions = recordsIn(selector('matchExpressions')).map(({ key, operator, values }) => {
    if (!Array.isArray(values) || values.length === 0) return `${operator === 'Exists' ? '' : '!'}${String(key)}`;
    return `${String(key)} ${String(operator).toLowerCase()} (${values.join()})`;
  });
  return [...Object.entries(selector('matchLabels') ?? {}).map((label) => label.join('=')), ...expressions].join();
}
