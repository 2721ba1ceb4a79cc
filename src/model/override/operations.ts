import type { PatchOperation } from '../../api/override.js';
import { quote } from '../../util/text.js';
import type { Findings, Position } from './fault.js';
import { parsePointer } from './pointer.js';
import { whyProtected } from './protected.js';

const OPS = ['add', 'remove', 'replace', 'move', 'copy', 'test'] as const;

/** One valid operation of a JSON patch. */
export interface Operation {
  readonly op: (typeof OPS)[number];
  readonly path: readonly string[];
  readonly from: readonly string[] | undefined;
  readonly value: unknown;
  readonly optional: boolean;
}

/** What it returns is of use only if it found no error. */
export function compileOperation(spec: PatchOperation, at: Position, findings: Findings): Operation | undefined {
  const op = OPS.find((known) => known === spec.op);
  if (op === undefined) {
    findings.error([...at, 'op'], `${quote(spec.op ?? '')} is not an operation; use one of ${OPS.join(', ')}`);
    return undefined;
  }
  const pointer = (field: 'path' | 'from', writes: boolean): string[] | undefined => {
    const text = spec[field];
    const keys = text === undefined ? `${op} needs it` : parsePointer(text);
    const problem = typeof keys === 'string' ? keys : writes ? whyProtected(keys) : undefined;
    if (problem !== undefined) findings.error([...at, field], problem);
    return typeof keys === 'string' ? undefined : keys;
  };
  const path = pointer('path', op !== 'test');
  const takesFrom = op === 'move' || op === 'copy';
  const from = takesFrom ? pointer('from', op === 'move') : undefined;
  if (!takesFrom && spec.from !== undefined) findings.error([...at, 'from'], `${op} takes none; remove it`);
  const takesValue = !takesFrom && op !== 'remove';
  if (takesValue && spec.value === undefined) {
    findings.error([...at, 'value'], `${op} needs one, and kubectl can drop a null; to delete a field, use remove`);
  } else if (!takesValue && (spec.value ?? undefined) !== undefined) {
    findings.error([...at, 'value'], `${op} takes none; remove it`);
  }
  if (op === 'move' && from && path && path.length > from.length && from.every((key, index) => key === path[index])) {
    findings.error(at, 'a field cannot be moved into itself');
  }
  if (path?.[0] === 'metadata' && path.length > 3) {
    findings.error([...at, 'path'], 'a label or annotation has no parts; write ~1 for the / in its key');
  }
  return path && { op, path, from, value: spec.value, optional: spec.optional === true };
}
