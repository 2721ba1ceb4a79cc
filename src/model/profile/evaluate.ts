import type { CelValue } from '@bufbuild/cel';
import { messageOf } from '../../kube/errors.js';
import { MAX_STEPS, withBudget } from '../cel/budget.js';
import type { Expression } from '../cel/expression.js';
import { convert } from '../cel/values.js';

/** `missing` means that the expression read a field or a list's item that the object does not have. */
export type Outcome =
  { readonly is: 'value'; readonly value: CelValue } | { readonly is: 'missing' | 'error'; readonly problem: string };

const EXHAUSTED = new Error(`it needs more than ${MAX_STEPS} steps. Use fewer nested loops`);
// The library tells its errors apart by their text alone.
const MISSING = /^(field not found: |index \d+ out of bounds)/;

/** All that `work` evaluates shares one budget. The object must not change afterwards, since its conversion is kept. */
export function evaluating<T>(object: object, work: (evaluate: (expression: Expression) => Outcome) => T): T {
  return withBudget(EXHAUSTED, () =>
    work((expression) => {
      try {
        return { is: 'value', value: expression.evaluate({ obj: convert(object) }) };
      } catch (error) {
        const problem = messageOf(error);
        return { is: MISSING.test(problem) ? 'missing' : 'error', problem };
      }
    }),
  );
}
