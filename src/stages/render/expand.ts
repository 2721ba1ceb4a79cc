import { isPropertyName } from '../../model/property-names.js';
import type { RenderFailure } from '../../model/renderer.js';
import { isIdentity, pathText } from '../../model/transform-paths.js';
import { EVERY_PROPERTY, type Properties } from '../../model/work/render-hash.js';
import { isRecord } from '../../util/json.js';
import { Budget, TemplateError } from './template/budget.js';
import { render } from './template/evaluator.js';
import type { Data } from './template/values.js';

// The names go into the work's annotations, where room is short.
const MAX_READS_LENGTH = 200;

/** Expands the templates in an object's string values, in place. After a failure the object is of no use. */
export function expand(
  object: Record<string, unknown>,
  properties: Properties,
): { reads: string[]; failure: RenderFailure | undefined } {
  const names = new Set<string>();
  let entries: [string, string][] | undefined;
  const data: Data = {
    get: (name) => {
      if (isPropertyName(name)) names.add(name);
      return properties.get(name);
    },
    entries: () => (entries ??= [...properties]),
  };
  const budget = new Budget();
  const path: (string | number)[] = [];
  const visit = (holder: Record<string, unknown> | unknown[]): void => {
    for (const [key, value] of Array.isArray(holder) ? holder.entries() : Object.entries(holder)) {
      path.push(key);
      if (isRecord(value) || Array.isArray(value)) visit(value);
      else if (typeof value === 'string' && value.includes('{{') && !isIdentity(path)) {
        Reflect.set(holder, key, render(value, data, budget));
      }
      path.pop();
    }
  };
  let failure: RenderFailure | undefined;
  try {
    visit(object);
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    failure = { field: pathText(path), error };
  }
  const reads = [...names].sort();
  return { reads: entries || reads.join().length > MAX_READS_LENGTH ? [EVERY_PROPERTY] : reads, failure };
}
