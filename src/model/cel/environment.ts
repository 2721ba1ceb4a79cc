// CEL's standard functions and its strings extension, each behind the meter.
import type { CelEnv, CelFunc, CelInput, CelList, CelValue } from '@bufbuild/cel';
import { CHARACTERS_PER_STEP, payForCall, spend } from './budget.js';
import { cel } from './library.js';

// No expression can spell these names; they are put into the parsed tree.
export const LOOP_START = '@start';
export const LOOP_TURN = '@turn';
export const APPEND = '@append';

const ITEMS_COPIED_PER_STEP = 4;
const FIRST_SECOND = Date.parse('0001-01-01T00:00:00Z') / 1000;
const LAST_SECOND = Date.parse('9999-12-31T23:59:59Z') / 1000;
const growing = new WeakMap<CelList, CelValue[]>();
let shared: CelEnv | undefined;

export function environment(): CelEnv {
  if (shared) return shared;
  const { celEnv, strings } = cel();
  // A function takes the place of an earlier one with the same signature.
  const unmetered = celEnv({ funcs: [...strings, ...replacements(), ...strictConversions(celEnv().funcs)] });
  return (shared = celEnv({ funcs: [...Array.from(unmetered.funcs, metered), ...loopFunctions()] }));
}

function metered(func: CelFunc): CelFunc {
  const { celFunc, celMethod } = cel();
  const call = (target: CelValue | undefined, args: CelValue[]): CelInput => {
    payForCall(func, target === undefined ? args : [target, ...args]);
    return callOrThrow(func, target, args);
  };
  if (!func.target)
    return celFunc(func.name, func.arguments, func.result, (...args: CelValue[]) => call(undefined, args));
  return celMethod(func.name, func.target, func.arguments, func.result, function (...args: CelValue[]) {
    return call(this, args);
  });
}

function callOrThrow(func: CelFunc, target: CelValue | undefined, args: CelValue[]): CelInput {
  const result = func.call(0, target, args) ?? null;
  if (cel().isCelError(result)) throw result;
  return result;
}

function loopFunctions(): CelFunc[] {
  const { celFunc, celList, isCelList, listType, CelScalar } = cel();
  const { DYN, INT } = CelScalar;
  return [
    celFunc(LOOP_START, [DYN], DYN, (range) => {
      // The whole range is copied, even if the loop ends at its first item.
      if (isCelList(range)) spend(range.size / ITEMS_COPIED_PER_STEP);
      return range;
    }),
    celFunc(LOOP_TURN, [INT, DYN], DYN, (steps, goesOn) => {
      spend(Number(steps));
      return goesOn;
    }),
    // Only its own loop sees the list that map() or filter() is building, so it can grow in place.
    celFunc(APPEND, [listType(DYN), listType(DYN)], listType(DYN), (list, added) => {
      const items = growing.get(list) ?? [];
      items.push(...added);
      if (growing.has(list)) return list;
      const started = celList(items);
      growing.set(started, items);
      return started;
    }),
  ];
}

/** The library's own take more than linear time, or mistake the meaning of a number. */
function replacements(): CelFunc[] {
  const { celFunc, celMethod, listType, timestampFromDate, CelScalar } = cel();
  const { DYN, INT, STRING } = CelScalar;
  const list = listType(DYN);
  return [
    celFunc('_+_', [list, list], list, (left, right) => {
      spend((left.size + right.size) / ITEMS_COPIED_PER_STEP);
      return [...left, ...right];
    }),
    celFunc('timestamp', [INT], DYN, (seconds) => {
      if (seconds < FIRST_SECOND || seconds > LAST_SECOND) throw new Error('timestamp out of range');
      return timestampFromDate(new Date(Number(seconds) * 1000));
    }),
    celMethod('split', STRING, [STRING], list, split),
    celMethod('split', STRING, [STRING, INT], list, split),
    celMethod('replace', STRING, [STRING, STRING], STRING, replace),
    celMethod('replace', STRING, [STRING, STRING, INT], STRING, replace),
  ];
}

function split(this: string, separator: string, most = -1n): string[] {
  return most === 0n ? [] : atMost(pieces(this, separator), separator, Number(most));
}

function replace(this: string, old: string, fresh: string, most = -1n): string {
  const parts = old === '' ? ['', ...pieces(this, ''), ''] : pieces(this, old);
  const kept = atMost(parts, old, Number(most < 0n ? most : most + 1n));
  spend((kept.length * fresh.length) / CHARACTERS_PER_STEP);
  return kept.join(fresh);
}

function pieces(text: string, separator: string): string[] {
  spend(text.length / ITEMS_COPIED_PER_STEP);
  return separator === '' ? Array.from(text) : text.split(separator);
}

/** The last part holds the rest. A negative count is no limit. */
function atMost(parts: string[], separator: string, most: number): string[] {
  if (most < 0 || parts.length <= most) return parts;
  return [...parts.slice(0, most - 1), parts.slice(most - 1).join(separator)];
}

export const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
const INFINITE = /^[-+]?inf(?:inity)?$/i;
const DURATION = /^[-+]?(?:0|(?:(?:\d+(?:\.\d*)?|\.\d+)(?:ns|us|µs|μs|ms|s|m|h))+)$/;
const TIME = /^(\d{4}-\d\d-\d\d)T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)$/;

/** For each conversion: whether it takes a text, and what it takes. */
const CONVERSIONS: Record<string, readonly [(text: string) => boolean, string]> = {
  int: [(text) => /^[-+]?\d+$/.test(text), 'a whole decimal number'],
  uint: [(text) => /^\d+$/.test(text), 'a whole decimal number without a sign'],
  double: [isDouble, 'a decimal number'],
  duration: [(text) => DURATION.test(text), 'a duration such as 1h30m'],
  timestamp: [isTime, 'an RFC 3339 time'],
};

/** The library converts text by JavaScript's rules, to which "" is 0 and "0x10" is 16. These go by CEL's. */
function strictConversions(funcs: Iterable<CelFunc>): CelFunc[] {
  const { celFunc, CelScalar } = cel();
  return [...funcs].flatMap((func) => {
    const rule = Object.hasOwn(CONVERSIONS, func.name) ? CONVERSIONS[func.name] : undefined;
    if (rule === undefined || func.arguments[0] !== CelScalar.STRING) return [];
    const [accepts, expected] = rule;
    return celFunc(func.name, [CelScalar.STRING], func.result, (text) => {
      if (!accepts(text)) throw new Error(`${func.name}() was given text that is not ${expected}`);
      // JavaScript knows only the spelling "Infinity".
      return callOrThrow(func, undefined, [INFINITE.test(text) ? text.replace(/inf.*/i, 'Infinity') : text]);
    });
  });
}

function isDouble(text: string): boolean {
  return DECIMAL.test(text) ? Number.isFinite(Number(text)) : INFINITE.test(text) || /^nan$/i.test(text);
}

/** JavaScript reads 30 February as a day in March. */
function isTime(text: string): boolean {
  const day = TIME.exec(text)?.[1];
  return day !== undefined && (new Date(day).toJSON() as string | null)?.startsWith(day) === true;
}
