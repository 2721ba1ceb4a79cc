import { isRecord } from '../../util/json.js';
import { RuleError, type Position } from './fault.js';

const MAX_RULES = 200;
const MAX_SPEC_BYTES = 256 * 1024;
const MAX_SPEC_DEPTH = 50;
const MAX_OBJECT_DEPTH = 100;
const MAX_COPIED_BYTES = 1024 * 1024;
const MAX_STEPS = 1_000_000;

/** What an Override has too much of, if anything. It is safe on a spec that no schema has validated. */
export function excessIn(spec: unknown): string | undefined {
  const rules = isRecord(spec) && Array.isArray(spec.rules) ? spec.rules.length : 0;
  if (rules > MAX_RULES) return `spec has ${rules} rules, and the limit is ${MAX_RULES}. Split the Override.`;
  const bytes = sizeOf(spec, MAX_SPEC_DEPTH);
  if (bytes === Infinity) return `spec nests more than ${MAX_SPEC_DEPTH} deep. Flatten it.`;
  return bytes > MAX_SPEC_BYTES ? `spec is larger than ${MAX_SPEC_BYTES} bytes. Split the Override.` : undefined;
}

/** What all the rules for one object may use together. It counts steps, not time, so that every replica agrees. */
export class Cost {
  private steps = 0;
  private copied = 0;

  step(at: Position, steps = 1): void {
    if ((this.steps += steps) <= MAX_STEPS) return;
    throw new RuleError([...at], `the rules for this object take more than ${MAX_STEPS} steps; use fewer`);
  }

  /** Call before a value is put at a depth. Each copy could otherwise double the object, and each move deepen it. */
  place(at: Position, value: unknown, depth: number): void {
    const bytes = sizeOf(value, MAX_OBJECT_DEPTH - depth);
    if (bytes === Infinity) throw new RuleError([...at], `the object would nest more than ${MAX_OBJECT_DEPTH} deep`);
    if ((this.copied += bytes) <= MAX_COPIED_BYTES) return;
    throw new RuleError([...at], `the rules for this object add, copy or move more than ${MAX_COPIED_BYTES} bytes`);
  }
}

/** About the length of its JSON. Infinity if it has more levels than these. */
function sizeOf(value: unknown, levels: number): number {
  if (levels < 0) return Infinity;
  if (typeof value === 'string') return value.length + 2;
  if (typeof value !== 'object' || value === null) return String(value).length;
  let bytes = 2;
  if (Array.isArray(value)) for (const item of value) bytes += 1 + sizeOf(item, levels - 1);
  else for (const [key, item] of Object.entries(value)) bytes += key.length + 4 + sizeOf(item, levels - 1);
  return bytes;
}
