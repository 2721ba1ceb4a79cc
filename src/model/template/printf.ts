import { sum } from '../../util/collections.js';
import { requireSize, TemplateError, type Budget } from './budget.js';
import { formatFloat } from './floats.js';
import { quoted } from './literals.js';
import { Byte, codeOf, hex, integerOf, isData, isPrintable, runeFor, runesOf, typeOf, type Value } from './values.js';

interface Style {
  readonly verb: string;
  readonly flags: string;
  readonly width?: number;
  readonly precision?: number;
}

const DIRECTIVE =
  /%([-+# 0]*)(?:(?:\[(\d+)\])?(\*)|(\d+))?(\.(?:(?:\[(\d+)\])?(\*)|(\d*)))?(?:\[(\d+)\])?([\xc2-\xf4][\x80-\xbf]+|[^])?/g;
// Go ignores a width or a precision argument above this.
const MAX_STARRED = 1e6;
// A float's exact decimal form can have about this many digits.
const FLOAT_BYTES = 1024;
const BASES: Record<string, [radix: number, prefix: string]> = {
  v: [10, ''],
  d: [10, ''],
  b: [2, '0b'],
  o: [8, '0'],
  O: [8, '0'],
  x: [16, '0x'],
  X: [16, '0X'],
};

/** As `%v`. */
export function plain(value: Value): string {
  return typeof value === 'string' ? value : format(value, { verb: 'v', flags: '' });
}

/** As in Go, a directive that does not fit its argument is no error, and shows in the output. */
export function printf(pattern: string, args: readonly Value[], budget: Budget): string {
  let [next, size, indexed] = [0, 0, false];
  const directive = (_all: string, given: string, ...parts: (string | undefined)[]): string => {
    const [widthIndex, widthStar, widthText, dot, precisionIndex, precisionStar, precisionText, index, verb] = parts;
    let [notes, badIndex] = ['', false];
    const seek = (place: string | undefined): void => {
      if (place === undefined) return;
      indexed = true;
      if (Number(place) < 1 || Number(place) > args.length) badIndex = true;
      else next = Number(place) - 1;
    };
    const starred = (place: string | undefined, what: string, least: number): number | undefined => {
      seek(place);
      const amount = next < args.length ? integerOf(args[next++]) : undefined;
      if (amount !== undefined && amount >= least && amount <= MAX_STARRED) return Number(amount);
      notes += `%!(BAD${what})`;
      return undefined;
    };
    const width = (widthStar ? starred(widthIndex, 'WIDTH', -MAX_STARRED) : Number(widthText)) || 0;
    const written = dot ? Number(precisionText) : undefined;
    const precision = precisionStar ? starred(precisionIndex, 'PREC', 0) : written;
    seek(index);
    // A directive can read much and write little, and many can name one argument.
    budget.step(bytesIn(args[next] ?? null));
    if (verb === undefined) return `${notes}%!(NOVERB)`;
    if (verb === '%') return `${notes}%`;
    if (verb === '[') throw new TemplateError('printf has a malformed argument index');
    if (badIndex || next >= args.length) return `${notes}%!${verb}(${badIndex ? 'BADINDEX' : 'MISSING'})`;
    requireSize(Math.max(Math.abs(width), precision ?? 0));
    const flags = [...new Set(given)].join('') + (width < 0 ? '-' : '');
    const text = format(args[next++] ?? null, { verb, flags, width: Math.abs(width), precision });
    requireSize((size += text.length));
    return notes + text;
  };
  const text = pattern.replace(DIRECTIVE, directive);
  if (indexed || next >= args.length) return text;
  const extra = args.slice(next).map((value) => {
    const shown = typed(value, { verb: 'v', flags: '' });
    requireSize((size += shown.length));
    return shown;
  });
  return `${text}%!(EXTRA ${extra.join(', ')})`;
}

function bytesIn(value: Value): number {
  if (isData(value)) return sum(value.entries(), ([name, text]) => name.length + text.length);
  return typeof value === 'string' ? value.length : typeof value === 'number' ? FLOAT_BYTES : 0;
}

function typed(value: Value, style: Style): string {
  return value === null ? '<nil>' : `${typeOf(value)}=${format(value, { ...style, verb: 'v' }, true)}`;
}

function format(value: Value, given: Style, misfit = false): string {
  // With v, these two flags choose a notation instead of a sign or a prefix.
  const asSource = given.verb === 'v' && !misfit && given.flags.includes('#');
  const style = given.verb === 'v' && !misfit ? { ...given, flags: given.flags.replace(/[+#]/g, '') } : given;
  const { verb } = style;
  if (verb === 'p') throw new TemplateError('printf does not support this verb', verb);
  if (verb === 'T') return pad(typeOf(value).slice(0, value === null ? undefined : style.precision), style);
  if (isData(value)) {
    let size = 0;
    const pairs = value.entries().map((pair) => {
      const text = pair.map((item) => format(item, given)).join(':');
      requireSize((size += text.length));
      return text;
    });
    return asSource ? `${typeOf(value)}{${pairs.join(', ')}}` : `map[${pairs.join(' ')}]`;
  }
  let text: string | undefined;
  if (value === null) text = verb === 'v' ? pad('<nil>', style) : undefined;
  else if (typeof value === 'boolean') text = 'tv'.includes(verb) ? pad(String(value), style) : undefined;
  else if (typeof value === 'string') text = formatString(value, asSource ? { ...style, verb: 'q' } : style);
  else if (typeof value === 'number') text = formatFraction(value, style);
  else if (value instanceof Byte) text = formatInteger(value.value, asSource ? { ...given, verb: 'x' } : style);
  else text = formatInteger(value, style);
  return text ?? `%!${verb}(${typed(value, style)})`;
}

function pad(text: string, { flags, width = 0 }: Style, zeros = flags.includes('0')): string {
  const missing = width === 0 ? 0 : Math.max(0, width - runesOf(text).length);
  return flags.includes('-') ? text + ' '.repeat(missing) : (zeros ? '0' : ' ').repeat(missing) + text;
}

function formatString(bytes: string, style: Style): string | undefined {
  const { verb, flags, precision } = style;
  if (verb === 'x' || verb === 'X') {
    const [prefix, gap] = [flags.includes('#') ? '0x' : '', flags.includes(' ')];
    const pairs = [...bytes.slice(0, precision)].map((byte) => hex(byte.charCodeAt(0), 2));
    const text = pairs.length === 0 ? '' : prefix + pairs.join(gap ? ` ${prefix}` : '');
    return pad(verb === 'X' ? text.toUpperCase() : text, style);
  }
  const text = precision === undefined ? bytes : runesOf(bytes).slice(0, precision).join('');
  if (verb !== 'q') return 'sv'.includes(verb) ? pad(text, style) : undefined;
  const raw = flags.includes('#') && runesOf(text).every(fitsRawString);
  return pad(raw ? `\`${text}\`` : quoted(text, '"', flags.includes('+')), style);
}

function fitsRawString(rune: string): boolean {
  const code = codeOf(rune) ?? 0;
  return rune === '\t' || (code >= 0x20 && code !== 0x7f && code !== 0xfeff && rune !== '`');
}

function signOf(negative: boolean, { flags }: Style): string {
  return negative ? '-' : flags.includes('+') ? '+' : flags.includes(' ') ? ' ' : '';
}

function zeroFilledWidth(sign: string, { flags, width = 0 }: Style): number {
  return flags.includes('0') && !flags.includes('-') ? width - sign.length : 0;
}

function formatInteger(value: bigint, style: Style): string | undefined {
  const { verb, flags, precision } = style;
  if (verb === 'c') return pad(runeFor(Number(value)), style);
  if (verb === 'q') return pad(quoted(runeFor(Number(value)), "'", flags.includes('+')), style);
  if (verb === 'U') {
    const code = BigInt.asUintN(64, value).toString(16).toUpperCase();
    const shown = flags.includes('#') && isPrintable(Number(value)) ? ` '${runeFor(Number(value))}'` : '';
    return pad(`U+${code.padStart(Math.max(4, precision ?? 0), '0')}${shown}`, style, false);
  }
  const [radix, mark = ''] = BASES[verb] ?? [];
  if (radix === undefined) return undefined;
  if (precision === 0 && value === 0n) return pad('', style, false);
  const sign = signOf(value < 0n, style);
  const digits = (value < 0n ? -value : value).toString(radix).padStart(precision ?? zeroFilledWidth(sign, style), '0');
  const marked = flags.includes('#') && !(radix === 8 && digits.startsWith('0'));
  const prefix = (verb === 'O' ? '0o' : '') + (marked ? mark : '');
  return pad(sign + prefix + (verb === 'X' ? digits.toUpperCase() : digits), style, false);
}

function formatFraction(value: number, style: Style): string | undefined {
  const { verb, flags, precision } = style;
  if (!'veEfFgGbxX'.includes(verb)) return undefined;
  if ('bxX'.includes(verb) || flags.includes('#')) {
    throw new TemplateError('printf does not support %b, %x or the # flag for a float');
  }
  const sign = signOf(value < 0 || Object.is(value, -0), style);
  const digits = formatFloat(value, verb === 'v' ? 'g' : verb.toLowerCase(), precision);
  const text = sign + digits.padStart(zeroFilledWidth(sign, style), '0');
  return pad('EG'.includes(verb) ? text.toUpperCase() : text, style, false);
}
