import type { Labels } from '../../api/object.js';
import type { LabelSelector } from '../../api/policy.js';
import { minBy } from '../../util/collections.js';
import { quote, someOf } from '../../util/text.js';
import { labelKeyToken, labelToken } from './route.js';
import type { Verdict } from './verdict.js';

interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values: ReadonlySet<string>;
}

export type Selector = readonly Requirement[];

/** A list of selectors, of which one must match. */
export interface Selectors {
  readonly valid: readonly Selector[];
  readonly problems: readonly string[];
}

const NAME = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;
const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
export const SPELLING = 'use at most 63 letters, digits, "-", "_" and ".", starting and ending with a letter or digit';

export function compileSelectors(selectors: readonly LabelSelector[], path: string): Selectors {
  const valid: Selector[] = [];
  const problems: string[] = [];
  selectors.forEach((selector, index) => {
    const requirements = requirementsOf(selector);
    const problem = requirements.map(problemOf).find((found) => found !== undefined);
    if (problem === undefined) valid.push(requirements);
    else problems.push(`${path}[${index}] is invalid: ${problem}.`);
  });
  return { valid, problems };
}

export function matchLabels(selectors: Selectors, labels: Labels): Verdict {
  if (selectors.valid.some((selector) => selector.every((requirement) => meets(labels, requirement)))) return 'yes';
  return selectors.problems.length > 0 ? 'broken' : 'no';
}

/** The tests that the nearest selector fails, and the invalid selectors. Empty exactly when `matchLabels` says yes. */
export function whyNotLabels(selectors: Selectors, labels: Labels): string[] {
  const failures = selectors.valid.map((selector) => selector.filter((requirement) => !meets(labels, requirement)));
  const nearest = minBy(failures, (failed) => failed.length);
  if (nearest?.length === 0) return [];
  const reasons = [...(nearest ?? []).map((requirement) => mismatch(labels, requirement)), ...selectors.problems];
  return reasons.length > 0 ? reasons : ['there is no selector, and an empty list matches nothing'];
}

export function matchesAnything(selectors: Selectors): boolean {
  return selectors.valid.some((selector) => selector.length === 0);
}

/** For each requirement that needs a label to be present, the index tokens of which one must be. */
export function requiredTokens(selector: Selector): string[][] {
  return selector.flatMap(({ key, operator, values }) => {
    if (operator === 'In') return [[...values].map((value) => labelToken(key, value))];
    return operator === 'Exists' ? [[labelKeyToken(key)]] : [];
  });
}

function requirementsOf({ matchLabels, matchExpressions }: LabelSelector): Requirement[] {
  const ofLabels = Object.entries(matchLabels ?? {}).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  const all = [...ofLabels, ...(matchExpressions ?? [])];
  return all.map(({ key = '', operator = '', values }) => ({ key, operator, values: new Set(values) }));
}

function meets(labels: Labels, { key, operator, values }: Requirement): boolean {
  // "constructor" is a legal label key.
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  const holds = value !== undefined && (values.size === 0 || values.has(value));
  return operator === 'In' || operator === 'Exists' ? holds : !holds;
}

function mismatch(labels: Labels, { key, operator, values }: Requirement): string {
  const shown = (value: string | undefined): string => value || '""';
  const has = Object.hasOwn(labels, key) ? `label ${key} is ${shown(labels[key])}` : `label ${key} is not set`;
  if (operator === 'Exists') return `${has}, the selector wants it set`;
  if (operator === 'DoesNotExist') return `${has}, the selector wants it not set`;
  const listed = someOf([...values].map(shown), 5);
  if (operator === 'NotIn') return `${has}, the selector rules out ${listed}`;
  return `${has}, the selector wants ${values.size > 1 ? 'one of ' : ''}${listed}`;
}

function problemOf({ key, operator, values }: Requirement): string | undefined {
  if (!isLabelKey(key)) return `${quote(key)} is not a label key; after an optional DNS prefix and "/", ${SPELLING}`;
  if (operator === 'In' || operator === 'NotIn') {
    if (values.size === 0) return `operator ${operator} on ${quote(key)} has no values; give at least one`;
  } else if (operator === 'Exists' || operator === 'DoesNotExist') {
    if (values.size > 0) return `operator ${operator} on ${quote(key)} takes no values; remove them`;
  } else {
    return `${quote(operator)} is not an operator; use In, NotIn, Exists or DoesNotExist`;
  }
  const bad = [...values].find((value) => !isLabelValue(value));
  return bad === undefined ? undefined : `${quote(bad)} is not a label value; ${SPELLING}`;
}

export function isLabelValue(value: string): boolean {
  return value === '' || NAME.test(value);
}

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  if (slash < 0) return NAME.test(key);
  const prefix = key.slice(0, slash);
  return slash <= 253 && prefix.split('.').every((part) => DNS_LABEL.test(part)) && NAME.test(key.slice(slash + 1));
}
