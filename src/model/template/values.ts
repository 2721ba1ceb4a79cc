/** The map of strings that a template starts from. */
export interface Data {
  get(name: string): string | undefined;
  /** Sorted by name. */
  entries(): readonly (readonly [string, string])[];
}

/** What indexing a string gives. */
export class Byte {
  constructor(readonly value: bigint) {}
}

/** A bigint is Go's int and a number its float64. A string holds one byte in each character, since Go counts bytes. */
export type Value = string | boolean | bigint | number | Byte | Data | null;

export function toBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}

export function fromBytes(bytes: string): string {
  return Buffer.from(bytes, 'latin1').toString();
}

export function isData(value: Value): value is Data {
  return typeof value === 'object' && value !== null && !(value instanceof Byte);
}

export function integerOf(value: Value | undefined): bigint | undefined {
  return value instanceof Byte ? value.value : typeof value === 'bigint' ? value : undefined;
}

export function typeOf(value: Value): string {
  if (value === null) return '<nil>';
  if (typeof value === 'object') return value instanceof Byte ? 'uint8' : 'map[string]string';
  if (typeof value === 'string') return 'string';
  return typeof value === 'boolean' ? 'bool' : typeof value === 'bigint' ? 'int' : 'float64';
}

export function isTrue(value: Value): boolean {
  return isData(value) ? value.entries().length > 0 : Boolean(integerOf(value) ?? value);
}

/** Matches one UTF-8 sequence, or else one byte. */
export const RUNE = new RegExp(
  String.raw`[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]|` +
    String.raw`(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|[^]`,
  'g',
);

export function runesOf(bytes: string): string[] {
  return bytes.match(RUNE) ?? [];
}

/** Undefined for a byte that is no part of a character. */
export function codeOf(rune: string): number | undefined {
  if (rune.length > 1) return fromBytes(rune).codePointAt(0);
  return rune < '\x80' ? rune.charCodeAt(0) : undefined;
}

export function isCharacter(code: number): boolean {
  return code >= 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

export function runeFor(code: number): string {
  return toBytes(String.fromCodePoint(isCharacter(code) ? code : 0xfffd));
}

export function isPrintable(code: number): boolean {
  return isCharacter(code) && /[\p{L}\p{M}\p{N}\p{P}\p{S} ]/u.test(String.fromCodePoint(code));
}

export function hex(code: number, digits: number): string {
  return code.toString(16).padStart(digits, '0');
}
