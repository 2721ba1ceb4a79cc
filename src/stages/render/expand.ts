import type { RenderFailure } from '../../model/renderer.js';
import { TemplateError } from '../../model/template/budget.js';
import { Expander } from '../../model/template/expander.js';
import { isIdentity, pathText } from '../../model/transform-paths.js';
import type { Properties } from '../../model/work/render-hash.js';
import { isRecord } from '../../util/json.js';

/** Expands the templates in an object's string values, in place. After a failure the object is of no use. */
export function expand(
  object: Record<string, unknown>,
  properties: Properties,
): { reads: string[]; failure: RenderFailure | undefined } {
  const expander = new Expander(properties);
  const path: (string | number)[] = [];
  const visit = (holder: Record<string, unknown> | unknown[]): void => {
    for (const [key, value] of Array.isArray(holder) ? holder.entries() : Object.entries(holder)) {
      path.push(key);
      if (isRecord(value) || Array.isArray(value)) visit(value);
      else if (typeof value === 'string' && value.includes('{{') && !isIdentity(path)) {
        Reflect.set(holder, key, expander.expand(value));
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
  return { reads: expander.reads(), failure };
}
