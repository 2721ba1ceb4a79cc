// The library converts text by JavaScript's rules, to which "" is 0 and "0x10" is 16. These go by CEL's.
import type { CelFunc } from '@bufbuild/cel';
import { DECIMAL } from './cells.js';
import { cel } from './library.js';

const INFINITE = /^[-+]?inf(?:inity)?$/i;
const DURATION = /^[-+]?(?:0|(?:(?:\d+(?:\.\d*)?|\.\d+)(?:ns|us|µs|μs|ms|s|m|h))+)$/;
const TIME = /^(\d{4}-\d\d-\d\d)T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)$/;

/** For each conversion: whether it takes a text, and what it takes. */
const RULES: Record<string, readonly [(text: string) => boolean, string]> = {
  int: [(text) => /^[-+]?\d+$/.test(text), 'a whole decimal number'],
  uint: [(text) => /^\d+$/.test(text), 'a whole decimal number without a sign'],
  double: [isDouble, 'a decimal number'],
  duration: [(text) => DURATION.test(text), 'a duration such as 1h30m'],
  timestamp: [isTime, 'an RFC 3339 time'],
};

/** Replacements for those of `funcs` that convert text. */
export function strictConversions(funcs: Iterable<CelFunc>): CelFunc[] {
  const { celFunc, isCelError, CelScalar } = cel();
  return [...funcs].flatMap((func) => {
    const rule = Object.hasOwn(RULES, func.name) ? RULES[func.name] : undefined;
    if (rule === undefined || func.arguments[0] !== CelScalar.STRING) return [];
    const [accepts, expected] = rule;
    return celFunc(func.name, [CelScalar.STRING], func.result, (text) => {
      if (!accepts(text)) throw new Error(`${func.name}() was given text that is not ${expected}`);
      // JavaScript knows only the spelling "Infinity".
      const result = func.call(0, undefined, [INFINITE.test(text) ? text.replace(/inf.*/i, 'Infinity') : text]) ?? null;
      if (isCelError(result)) throw result;
      return result;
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
