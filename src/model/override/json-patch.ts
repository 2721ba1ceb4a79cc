import type { Fields } from '../../util/json.js';
import type { Expander } from '../template/expander.js';
import { RuleError } from './fault.js';
import type { Cost } from './limits.js';
import type { Operation } from './operations.js';

export function applyJsonPatch(
  _object: Fields,
  operations: readonly Operation[],
  _expander: Expander | undefined,
  _cost: Cost,
): void {
  if (operations.length > 0) throw new RuleError(['jsonPatch'], 'this version cannot apply a JSON patch');
}
