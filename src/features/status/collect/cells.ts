// Values in the form that an API server gives back unchanged. Any other would be written again for ever.
import type { CelValue } from '@bufbuild/cel';
import { CHARACTERS_PER_STEP, lengthOf, spend } from '../../../model/cel/budget.js';
import { DECIMAL } from '../../../model/cel/environment.js';
import { cel } from '../../../model/cel/library.js';
import { typeName } from '../../../model/cel/values.js';
import { encodedBytes, parseJson, stringifyJson, type Fields } from '../../../util/json.js';
import { storable } from '../../../util/text.js';

export type Cell =
  | { type: 'Null' }
  | { type: 'Bool'; bool: boolean }
  | { type: 'Number'; float: string }
  | { type: 'String'; string: string }
  | { type: 'Array'; array: unknown[] }
  | { type: 'Object'; object: Fields };

export type Numeric = number | bigint;

const MAX_CELL_BYTES = 16 * 1024;
const TOO_LARGE = `the value is larger than ${MAX_CELL_BYTES / 1024} KiB. Select a part of it`;
const MAX_DEPTH = 32;
const MAX_MESSAGE_LENGTH = 250;

export function cellOf(value: CelValue): Cell {
  if (value === null) return { type: 'Null' };
  if (typeof value === 'boolean') return { type: 'Bool', bool: value };
  if (typeof value === 'number' || typeof value === 'bigint') return numberCell(value);
  if (cel().isCelUint(value)) return numberCell(value.value);
  const json = jsonOf(value, { bytes: 0 }, 0);
  if (storedBytes(json) > MAX_CELL_BYTES) throw new Error(TOO_LARGE);
  if (typeof json === 'string') return { type: 'String', string: json };
  return Array.isArray(json) ? { type: 'Array', array: json } : { type: 'Object', object: json as Fields };
}

export function numberCell(value: Numeric): Cell {
  return { type: 'Number', float: numberText(value) };
}

export function numberOf(value: CelValue): Numeric {
  if (typeof value === 'number' || typeof value === 'bigint') return value;
  if (cel().isCelUint(value)) return value.value;
  if (typeof value !== 'string') throw new Error(`the subject is of type ${typeName(value)}. It must give a number`);
  spend(value.length / CHARACTERS_PER_STEP);
  if (!DECIMAL.test(value)) throw new Error('the subject is a string that holds no number. It must give a number');
  return /^[-+]?\d{1,19}$/.test(value) ? BigInt(value) : Number(value);
}

/** The server writes some characters as six-byte escapes. */
export function storedBytes(json: unknown): number {
  return encodedBytes(stringifyJson(json));
}

/** One short line. A message can quote a cluster's data. */
export function storableMessage(message: string): string {
  const cut = message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH - 1)}…` : message;
  return storable(cut).replace(/\p{Cc}/gu, ' ');
}

/** `least` is a lower bound on the size, to stop early on a value that is far too large. */
function jsonOf(value: CelValue, least: { bytes: number }, depth: number): unknown {
  const { isCelList, isCelMap, isCelUint } = cel();
  const length = lengthOf(value);
  if ((least.bytes += 1 + length) > MAX_CELL_BYTES) throw new Error(TOO_LARGE);
  if (depth > MAX_DEPTH) throw new Error(`the value is nested more than ${MAX_DEPTH} deep. Select a part of it`);
  spend(1 + length / CHARACTERS_PER_STEP);

  if (value === null || typeof value === 'boolean') return value;
  if (typeof value === 'string') return storable(value, Infinity);
  if (typeof value === 'number' || typeof value === 'bigint') return jsonNumber(value);
  if (isCelUint(value)) return jsonNumber(value.value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  const inner = (item: CelValue): unknown => jsonOf(item, least, depth + 1);
  if (isCelList(value)) return Array.from(value, inner);
  if (isCelMap(value)) return Object.fromEntries(Array.from(value, ([key, item]) => [String(inner(key)), inner(item)]));
  return 'message' in value ? cel().toJson(value.desc, value.message) : value.name;
}

/** As it is read back: the server holds an int64 or a double, and JSON has no NaN, infinity or -0. */
function jsonNumber(value: Numeric): unknown {
  const held = typeof value === 'bigint' && BigInt.asIntN(64, value) === value ? value : Number(value);
  if (Number.isSafeInteger(Number(held))) return Number(held) + 0;
  return Number.isFinite(Number(held)) ? parseJson(String(held)) : numberText(held);
}

function numberText(value: Numeric): string {
  if (value === Infinity) return '+Inf';
  return value === -Infinity ? '-Inf' : String(value);
}
