import { parseOrUndefined } from '../util/json.js';
import { quote } from '../util/text.js';

export const EVERY = Symbol('every');

/** A field's name, every field or item, or the list items whose `field` has this value. A number's text is an index. */
export type PatternStep = string | typeof EVERY | { readonly field: string; readonly value: string };

/** Names any number of an object's fields. */
export type Pattern = readonly PatternStep[];

const MAX_LENGTH = 10_000;
const MAX_STEPS = 50;
const QUOTED = String.raw`"[^"]*"|'[^']*'`;
const PATH = new RegExp(String.raw`(?:\[(?:${QUOTED}|[^[\]"'])*\]|[^\s,])+`, 'g');
const NAME = /\.((?:\\\.|[^.[\]\\"'])+)/y;
const KEY = new RegExp(String.raw`\.?\[(${QUOTED}|\d+|\*)\]`, 'y');
const FILTER = new RegExp(String.raw`\[(?:\?\(@\.)?(\w+) *==? *(${QUOTED}|[^\]()"']+)\)?\]`, 'y');
const IDENTITY = /^(apiVersion|kind|metadata(\.(name|namespace))?)?$/;
const EXAMPLES = 'spec.replicas, metadata.annotations["example.com/key"] or spec.containers[name=app].image';

/** Reads the value of `bindery.dev/ignore-fields`. A path that cannot be read is a problem, and spoils no other. */
export function parseFieldPaths(text: string): { paths: Pattern[]; problems: string[] } {
  if (text.length > MAX_LENGTH) {
    return { paths: [], problems: [`it is longer than ${MAX_LENGTH} characters. Name fewer paths, or their parent.`] };
  }
  const listed = parseOrUndefined(text);
  const parsed = (Array.isArray(listed) ? listed.map(String) : (text.match(PATH) ?? [])).map(parsePath);
  return {
    paths: parsed.filter((path) => typeof path !== 'string'),
    problems: parsed.filter((path) => typeof path === 'string'),
  };
}

/** Whether it names something in a ConfigMap's or a Secret's data. */
export function isOfData([field]: Pattern): boolean {
  return field === 'data' || field === 'binaryData';
}

function parsePath(text: string): Pattern | string {
  const steps = text.startsWith('/') ? pointerSteps(text) : dottedSteps(text);
  if (steps === undefined || steps.length > MAX_STEPS) {
    return `${quote(text)} is not a path, and has no effect. Write paths such as ${EXAMPLES}.`;
  }
  const isIdentity = steps.every((step) => typeof step === 'string') && IDENTITY.test(steps.join('.'));
  return isIdentity || steps[0] === EVERY
    ? `${quote(text)} includes the object's name or type, and has no effect. Name another field.`
    : steps;
}

function pointerSteps(text: string): PatternStep[] {
  const [, ...names] = text.split('/');
  return names.map((name) => (name === '*' ? EVERY : name.replaceAll('~1', '/').replaceAll('~0', '~')));
}

function dottedSteps(given: string): PatternStep[] | undefined {
  const text = given.replace(/^\$/, '').replace(/^(?=[^.[])/, '.');
  const steps: PatternStep[] = [];
  for (let at = 0; at < text.length;) {
    const [name, key, filter] = [NAME, KEY, FILTER].map((syntax) =>
      Object.assign(syntax, { lastIndex: at }).exec(text),
    );
    const [whole, first = '', second = ''] = name ?? key ?? filter ?? [];
    if (whole === undefined) return undefined;
    if (filter) steps.push({ field: first, value: unquoted(second) });
    else steps.push(first === '*' ? EVERY : name ? first.replaceAll('\\.', '.') : unquoted(first));
    at += whole.length;
  }
  return steps;
}

function unquoted(text: string): string {
  return /^["']/.test(text) ? text.slice(1, -1) : text;
}
