// JSON as CEL sees it. Each object is converted once, and only when an expression reaches it.
import type { CelInput, CelValue } from '@bufbuild/cel';
import { obtain } from '../../util/collections.js';
import { isRecord } from '../../util/json.js';
import { spend } from './budget.js';
import { cel } from './library.js';

const KEYS_PER_STEP = 4;
const converted = new WeakMap<object, CelInput>();

/** The value must not change afterwards, since its conversion is kept. */
export function convert(value: unknown): CelInput {
  if (typeof value === 'string' || typeof value === 'boolean') return value;
  if (typeof value === 'number') return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (typeof value === 'bigint') return BigInt.asIntN(64, value) === value ? value : Number(value);
  if (!Array.isArray(value) && !isRecord(value)) return null;
  return obtain(converted, value, () => (Array.isArray(value) ? cel().celList(value.map(convert)) : mapOf(value)));
}

function mapOf(record: Record<string, unknown>): CelInput {
  const fields = new Fields(record);
  // The library's own test takes a field that is null for absent.
  const has = (key: unknown): boolean => typeof key === 'string' && fields.has(key);
  return Object.assign(cel().celMap(fields as Map<string, CelInput>), { has });
}

/** Holds JSON and gives out CEL values, through the three methods that the library reads a map with. */
class Fields extends Map<string, unknown> {
  constructor(record: Record<string, unknown>) {
    super();
    // Sorted, so that a loop over the keys gives the same list whoever wrote the JSON.
    for (const key of Object.keys(record).sort()) if (record[key] !== undefined) this.set(key, record[key]);
  }

  override get(key: string): CelInput | undefined {
    return this.has(key) ? convert(super.get(key)) : undefined;
  }

  override *entries(): MapIterator<[string, CelInput]> {
    for (const [key, value] of super.entries()) yield [key, convert(value)];
  }

  /** Called to start a loop, and also for each look-up of a number. */
  override keys(): MapIterator<string> {
    spend(this.size / KEYS_PER_STEP);
    return super.keys();
  }
}

export function typeName(value: CelValue): string {
  return cel().celType(value).name;
}
