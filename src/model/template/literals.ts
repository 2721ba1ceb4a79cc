import { TemplateError } from './budget.js';
import { codeOf, hex, isCharacter, isPrintable, RUNE, runeFor, runesOf, toBytes } from './values.js';

const ESCAPES = new Map([...'abfnrtv\\'].map((letter, index) => [letter, '\x07\b\f\n\r\t\v\\'.charAt(index)]));
const ESCAPED = new Map([...ESCAPES].map(([letter, character]) => [character, `\\${letter}`]));
const ESCAPE = /\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|[^])/g;
const MAX_NUMBER_LENGTH = 400;

/** The bytes of a string literal, in any of the three quotes. */
export function unquote(literal: string): string {
  const body = toBytes(literal.slice(1, -1));
  if (literal.startsWith('`')) return body.replaceAll('\r', '');
  return body.replace(ESCAPE, (_all, escape: string) => {
    const simple = escape === literal[0] ? escape : ESCAPES.get(escape);
    if (simple !== undefined) return simple;
    const code = /^\d/.test(escape) ? parseInt(escape, 8) : parseInt(escape.slice(1), 16);
    if (escape.length === 1 || !isCharacter(code)) throw new TemplateError('invalid escape in', literal);
    return /^u/i.test(escape) ? runeFor(code) : String.fromCharCode(code);
  });
}

export function characterOf(literal: string): bigint {
  const [rune, ...more] = runesOf(unquote(literal));
  const single = /^'(?:[^\\]|\\(?:x..|u.{4}|U.{8}|\d{3}|.))'$/su.test(literal);
  if (rune === undefined || more.length > 0 || !single) throw new TemplateError('malformed character', literal);
  return BigInt(codeOf(rune) ?? rune.charCodeAt(0));
}

export function numberOf(literal: string): bigint | number {
  const lower = literal.toLowerCase().replace(/^[+-]/, '');
  const text = lower.replace(lower.startsWith('0x') ? /(?<=[\da-fx])_(?=[\da-f])/g : /(?<=[\dob])_(?=\d)/g, '');
  const negative = literal.startsWith('-');
  if (text.length > MAX_NUMBER_LENGTH) throw new TemplateError('number out of range', literal);
  if (/^(?:0x[\da-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d*)$/.test(text)) {
    const integer = BigInt(text.replace(/^0(?=\d)/, '0o')) * (negative ? -1n : 1n);
    if (BigInt.asIntN(64, integer) !== integer) throw new TemplateError('number out of range', literal);
    return integer;
  }
  const [, whole = '', fraction = '', power] = /^0x(?=\.?[\da-f])([\da-f]*)\.?([\da-f]*)p([+-]?\d+)$/.exec(text) ?? [];
  const decimal = /^(?=.*[.e])(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$/.test(text) ? Number(text) : NaN;
  const float = power ? parseInt(whole + fraction, 16) * 2 ** (Number(power) - 4 * fraction.length) : decimal;
  if (Number.isFinite(float)) return negative ? -float : float;
  throw new TemplateError(text.endsWith('i') ? 'complex numbers are not supported' : 'bad number', literal);
}

/** The literal for these bytes, as `%q` writes it. */
export function quoted(bytes: string, mark: string, asciiOnly: boolean): string {
  const body = bytes.replace(RUNE, (rune) => {
    const code = codeOf(rune);
    const simple = rune === mark ? `\\${mark}` : ESCAPED.get(rune);
    if (simple !== undefined) return simple;
    if (code !== undefined && isPrintable(code) && (code < 0x80 || !asciiOnly)) return rune;
    if (code === undefined || code < 0x80) return `\\x${hex(rune.charCodeAt(0), 2)}`;
    return code > 0xffff ? `\\U${hex(code, 8)}` : `\\u${hex(code, 4)}`;
  });
  return mark + body + mark;
}
