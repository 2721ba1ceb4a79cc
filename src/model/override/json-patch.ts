import { isDeepStrictEqual } from 'node:util';
import { applyPatch, type Operation as StandardOperation } from 'rfc6902';
import { isRecord, type Fields } from '../../util/json.js';
import type { Expander } from '../template/expander.js';
import { RuleError, type Position } from './fault.js';
import type { Cost } from './limits.js';
import type { Operation } from './operations.js';
import { follow, isIndex, pointerText } from './pointer.js';
import { whyUncopyable } from './protected.js';
import { expandValue } from './values.js';

/**
 * Changes the object in place. Each operation is checked before the library gets it, since that follows inherited
 * properties such as a list's `length`, has no limits, and quotes the object's values in its errors.
 */
export function applyJsonPatch(
  object: Fields,
  operations: readonly Operation[],
  expander: Expander | undefined,
  cost: Cost,
): void {
  for (const [index, operation] of operations.entries()) {
    const at = ['jsonPatch', index];
    cost.step(at, operation.path.length);
    const value = (): unknown => expandValue(operation.value, [...at, 'value'], expander);
    const obstacle = attempt(object, operation, value, at, cost);
    if (obstacle === undefined) continue;
    const skipped = operation.op === 'test' ? 'the rest of the patch' : 'the operation';
    if (!operation.optional) throw new RuleError(at, `${obstacle}; to skip ${skipped} then, set optional: true`);
    if (operation.op === 'test') return;
  }
}

/** Returns why the operation does not fit the object, which is then as it was. */
function attempt(
  object: Fields,
  { op, path, from }: Operation,
  given: () => unknown,
  at: Position,
  cost: Cost,
): string | undefined {
  const perform = (operation: StandardOperation): undefined => {
    if (applyPatch(object, [operation])[0]) throw new RuleError(at, `${op} failed at ${operation.path}`);
  };
  const admit = (value: unknown): void => {
    cost.place(at, value, path.length);
    const problem = whyUncopyable(value);
    if (problem !== undefined) throw new RuleError(at, problem);
  };
  const put = (how: 'add' | 'replace', value: unknown): undefined => {
    admit(value);
    perform({ op: how, path: pointerText(path), value });
  };
  if (op === 'add') return whyNoRoom(object, path) ?? put('add', given());
  const source = pointerText(from ?? path);
  const found = follow(object, from ?? path);
  if ('missing' in found) return `the object has no ${found.missing}`;
  if (from) admit(found.value);
  switch (op) {
    case 'test':
      return isDeepStrictEqual(found.value, given()) ? undefined : `${source} has another value`;
    case 'remove':
      return perform({ op, path: source });
    case 'replace':
      return put('replace', given());
    case 'copy':
      return whyNoRoom(object, path) ?? perform({ op, from: source, path: pointerText(path) });
    case 'move': {
      // The path is read as it is after the removal, which may have shortened a list.
      perform({ op: 'remove', path: source });
      const obstacle = whyNoRoom(object, path);
      perform({ op: 'add', path: obstacle === undefined ? pointerText(path) : source, value: found.value });
      return obstacle;
    }
  }
}

function whyNoRoom(object: Fields, path: readonly string[]): string | undefined {
  const [holder, key = ''] = [path.slice(0, -1), path.at(-1)];
  const found = follow(object, holder);
  if ('missing' in found) return `the object has no ${found.missing}`;
  const { value } = found;
  if (isRecord(value)) return undefined;
  if (!Array.isArray(value)) return `${pointerText(holder)} is neither a map nor a list`;
  if (key === '-' || isIndex(key, value.length)) return undefined;
  return `${pointerText(holder)} is a list that takes an index up to ${value.length}, or - for its end`;
}
