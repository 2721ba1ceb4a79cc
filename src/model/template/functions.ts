import { requireSize, TemplateError, type Budget } from './budget.js';
import { plain, printf } from './printf.js';
import { Byte, codeOf, hex, integerOf, isData, isPrintable, isTrue, RUNE, typeOf, type Value } from './values.js';

/** Arguments are evaluated on demand, so that `and` and `or` can stop early. */
type Argument = () => Value;

interface Builtin {
  readonly least: number;
  readonly most: number;
  readonly run: (args: readonly Argument[], budget: Budget) => Value;
}

const HTML: Record<string, string> = { '"': '&#34;', "'": '&#39;', '&': '&amp;', '<': '&lt;', '>': '&gt;' };

const BUILTINS = new Map<string, Builtin>(
  Object.entries({
    and: firstThatIs(false),
    or: firstThatIs(true),
    not: eager(1, 1, (value) => !isTrue(value)),
    len: eager(1, 1, length),
    index: eager(1, Infinity, (value, rest) => rest.reduce(itemAt, value ?? refuse('index', value))),
    slice: eager(1, 3, slice),
    call: eager(1, Infinity, (value) => refuse('call', value)),
    eq: eager(2, Infinity, (value, rest) => rest.some((other) => equal(value, other))),
    ne: comparison((a, b) => !equal(a, b)),
    lt: comparison(less),
    le: comparison((a, b) => less(a, b) || equal(a, b)),
    gt: comparison((a, b) => !less(a, b) && !equal(a, b)),
    ge: comparison((a, b) => !less(a, b)),
    print: variadic(print),
    println: variadic((values) => `${joined(values, () => true)}\n`),
    printf: eager(1, Infinity, (format, rest, budget) =>
      typeof format === 'string' ? printf(format, rest, budget) : refuse('format with', format),
    ),
    html: escaper(/["'&<>\0]/g, (character) => HTML[character] ?? '\xef\xbf\xbd'),
    js: escaper(RUNE, escapeForScript),
    urlquery: escaper(/[^\w.~-]/g, (byte) => (byte === ' ' ? '+' : `%${hex(byte.charCodeAt(0), 2).toUpperCase()}`)),
  }),
);

export function isFunction(name: string): boolean {
  return BUILTINS.has(name);
}

export function callFunction(name: string, args: readonly Argument[], budget: Budget): Value {
  const builtin = BUILTINS.get(name);
  if (builtin && args.length >= builtin.least && args.length <= builtin.most) return builtin.run(args, budget);
  throw new TemplateError('wrong number of arguments for a function', name);
}

function variadic(run: (values: Value[], budget: Budget) => Value): Builtin {
  const evaluate = (argument: Argument): Value => argument();
  return { least: 0, most: Infinity, run: (args, budget) => run(args.map(evaluate), budget) };
}

function eager(least: number, most: number, run: (first: Value, rest: Value[], budget: Budget) => Value): Builtin {
  return { ...variadic(([first = null, ...rest], budget) => run(first, rest, budget)), least, most };
}

function comparison(holds: (a: Value, b: Value) => boolean): Builtin {
  return eager(2, 2, (a, [b = null]) => holds(a, b));
}

function escaper(pattern: RegExp, escape: (match: string) => string): Builtin {
  return variadic((values) => print(values.map((value) => value ?? '<no value>')).replace(pattern, escape));
}

function firstThatIs(truth: boolean): Builtin {
  const run: Builtin['run'] = (args) => {
    let value: Value = null;
    for (const argument of args) if (isTrue((value = argument())) === truth) break;
    return value;
  };
  return { least: 1, most: Infinity, run };
}

function refuse(verb: string, value: Value): never {
  throw new TemplateError(`cannot ${verb} a value of type ${typeOf(value)}`);
}

function length(value: Value): bigint {
  if (typeof value === 'string') return BigInt(value.length);
  return isData(value) ? BigInt(value.entries().length) : refuse('take the length of', value);
}

function position(index: Value, highest: number): number {
  const found = Number(integerOf(index) ?? refuse('index a string with', index));
  if (found < 0 || found > highest) throw new TemplateError('index out of range');
  return found;
}

function itemAt(value: Value, index: Value): Value {
  if (typeof value === 'string') return new Byte(BigInt(value.charCodeAt(position(index, value.length - 1))));
  if (!isData(value)) return refuse('index', value);
  return typeof index === 'string' ? (value.get(index) ?? '') : refuse('index the properties with', index);
}

function slice(value: Value, indexes: Value[]): string {
  if (typeof value !== 'string') return refuse('slice', value);
  const [from = 0, to = value.length] = indexes.map((index) => position(index, value.length));
  if (from > to) throw new TemplateError('a slice ends before it starts');
  return value.slice(from, to);
}

function comparable(a: Value, b: Value): [Value, Value] {
  const [left, right] = [integerOf(a) ?? a, integerOf(b) ?? b];
  if (typeof left === typeof right && typeof left !== 'object') return [left, right];
  throw new TemplateError(`cannot compare ${typeOf(a)} with ${typeOf(b)}`);
}

function equal(a: Value, b: Value): boolean {
  if (a === null || b === null) return a === b;
  const [left, right] = comparable(a, b);
  return left === right;
}

function less(a: Value, b: Value): boolean {
  const [left, right] = comparable(a, b);
  return typeof left === 'boolean' ? refuse('order', left) : (left as string | number) < (right as string | number);
}

function joined(values: readonly Value[], spaced: (before: Value, value: Value) => boolean): string {
  let text = '';
  values.forEach((value, index) => {
    text += (index > 0 && spaced(values[index - 1] ?? null, value) ? ' ' : '') + plain(value);
    requireSize(text.length);
  });
  return text;
}

function print(values: readonly Value[]): string {
  return joined(values, (before, value) => typeof before !== 'string' && typeof value !== 'string');
}

function escapeForScript(rune: string): string {
  if (`\\'"`.includes(rune)) return `\\${rune}`;
  const code = codeOf(rune);
  if (code === undefined || code === 0x7f || (isPrintable(code) && !'<>&='.includes(rune))) return rune;
  return `\\u${hex(code, 4).toUpperCase()}`;
}
