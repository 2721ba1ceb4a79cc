// Evaluation is synchronous, so one meter serves every expression.
import type { CelFunc, CelValue } from '@bufbuild/cel';
import { cel } from './library.js';

/** For all the expressions of one `withBudget` together. A step is about the work of one operator. */
export const MAX_STEPS = 30_000;
export const CHARACTERS_PER_STEP = 16;
// What a call costs beyond its one step.
const TIME_STEPS = 15;
/** Time zones and number formats each build an Intl object. */
const INTL_STEPS = 400;
const COMPARISONS_PER_STEP = 256;
const MAX_PATTERN_LENGTH = 256;

let stepsLeft = 0;
let exhausted = new Error('an expression was evaluated without a budget');

/** `whenSpent` is thrown inside `work` once the budget is used up. */
export function withBudget<T>(whenSpent: Error, work: () => T): T {
  const { stackTraceLimit } = Error;
  // A CEL error is an ordinary value that a loop can make thousands of, and the stack is most of its cost.
  Error.stackTraceLimit = 0;
  stepsLeft = MAX_STEPS;
  exhausted = whenSpent;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Throws once the budget is spent, and at each call after that. */
export function spend(steps: number): void {
  stepsLeft -= steps;
  if (stepsLeft < 0) throw exhausted;
}

/** Pays before a call, so that work which is too large never starts. `operands` begin with a method's target. */
export function payForCall({ name, target }: CelFunc, operands: readonly CelValue[]): void {
  const [first = null, second = null] = operands;
  for (const operand of operands) spend(isMessage(operand) ? TIME_STEPS : lengthOf(operand) / CHARACTERS_PER_STEP);
  if (target && isMessage(first) && operands.length > 1) spend(INTL_STEPS);
  switch (name) {
    case '_==_':
    case '_!=_':
      if (isCollection(first) && isCollection(second)) payForContents(first);
      return;
    case '@in':
      if (cel().isCelList(second)) payForContents(second);
      return;
    case 'contains':
    case 'indexOf':
    case 'lastIndexOf':
    case 'split':
    case 'replace':
      return spend((lengthOf(first) * lengthOf(second)) / COMPARISONS_PER_STEP);
    case 'join':
      payForContents(first);
      if (cel().isCelList(first)) spend((first.size * lengthOf(second)) / CHARACTERS_PER_STEP);
      return;
    case 'format':
      spend(lengthOf(first));
      if (cel().isCelList(second)) spend(second.size * INTL_STEPS);
      return payForContents(second, 4);
    case 'lowerAscii':
    case 'upperAscii':
    case 'strings.quote':
      // These build their result letter by letter.
      return spend(lengthOf(first) / 4);
    case 'int':
    case 'uint':
    case 'double':
      return spend(lengthOf(first));
    case 'timestamp':
    case 'duration':
      return spend(TIME_STEPS + lengthOf(first));
    case 'matches':
      if (typeof second === 'string') payForMatch(lengthOf(first), second);
  }
}

/** Pays as it goes: a list that holds another twice over can be far larger than its memory. */
function payForContents(value: CelValue, rate = 1): void {
  spend(rate * (isMessage(value) ? TIME_STEPS : 1 + lengthOf(value) / CHARACTERS_PER_STEP));
  if (cel().isCelList(value)) for (const item of value) payForContents(item, rate);
  if (!cel().isCelMap(value)) return;
  for (const entry of value) for (const part of entry) payForContents(part, rate);
}

/** RE2 takes time in proportion to the text times the compiled program. */
function payForMatch(textLength: number, pattern: string): void {
  if (pattern.length > MAX_PATTERN_LENGTH) {
    throw new Error(`the regular expression is longer than ${MAX_PATTERN_LENGTH} characters. Shorten it`);
  }
  // Compiling either of these visits much of Unicode, which takes longer than a whole budget.
  if (/(?<!\\)(\\\\)*\\p/i.test(pattern)) throw new Error('Unicode classes such as \\pL are not allowed. Use a range');
  const ignoresCase = /\(\?[a-zA-Z]*i/.test(pattern);
  if (ignoresCase && /-(\\x\{|[\u0600-\uffff])/.test(pattern)) {
    throw new Error('(?i) cannot go with a range that ends in \\x{…} or past U+05FF. Remove one');
  }
  let size = pattern.length;
  for (const { 1: group, 2: least, 3: most, index } of pattern.matchAll(/(\)|\\E)?\{(\d+),?(\d*)\}/g)) {
    const times = Math.min(1000, Math.max(1, Number(least), Number(most)));
    // A repeated group is at most all that came before it.
    size += times * (group ? size - pattern.length + index : 2);
  }
  const foldedRanges = ignoresCase ? pattern.split('-').length : 0;
  spend(100 + 10 * size + 200 * foldedRanges + textLength * (2 + size / 4));
}

export function lengthOf(value: CelValue): number {
  return typeof value === 'string' || value instanceof Uint8Array ? value.length : 0;
}

function isCollection(value: CelValue): boolean {
  return cel().isCelList(value) || cel().isCelMap(value);
}

/** A timestamp or a duration. */
function isMessage(value: CelValue): boolean {
  return typeof value === 'object' && value !== null && 'message' in value;
}
