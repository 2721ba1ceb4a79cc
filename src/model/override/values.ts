import { isRecord, parseJson } from '../../util/json.js';
import { quote } from '../../util/text.js';
import { Budget, TemplateError } from '../template/budget.js';
import type { Expander } from '../template/expander.js';
import { parse } from '../template/parser.js';
import { RuleError, type Findings, type Position } from './fault.js';
import { PROTOTYPE } from './protected.js';

const NUMBER = '$number';
const BOOLEAN = '$boolean';
const JSON_NUMBER = /^-?(?:0|[1-9]\d{0,18})(?:\.\d{1,20})?$/;
// Helm's users reach for these functions, which Go's templates lack.
const CASTS = ['int', 'int64', 'atoi', 'float', 'float64', 'bool'];

/** Whether the value is `{$number: TEMPLATE}` or `{$boolean: TEMPLATE}`. */
export function isCast(value: unknown): boolean {
  return isRecord(value) && (Object.hasOwn(value, NUMBER) || Object.hasOwn(value, BOOLEAN));
}

/** Checks the keys and the templates in a value of a rule. */
export function checkValue(value: unknown, at: Position, expands: boolean, findings: Findings): void {
  if (typeof value === 'string') return checkText(value, at, expands, findings);
  if (typeof value !== 'object' || value === null) return;
  const entries: [string | number, unknown][] = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  if (isCast(value)) {
    if (entries.length > 1 || typeof entries[0]?.[1] !== 'string') {
      return findings.error(
        at,
        `${NUMBER} and ${BOOLEAN} stand alone and take a string, as in {${NUMBER}: '{{ .size }}'}`,
      );
    }
    if (!expands) return findings.error(at, `${NUMBER} and ${BOOLEAN} need expandTemplates: true on the rule`);
  }
  for (const [key, item] of entries) {
    if (key === '__proto__') findings.error([...at, key], PROTOTYPE);
    else checkValue(item, [...at, key], expands, findings);
  }
}

/** The value with its templates expanded. It is a copy, unless there is no expander. */
export function expandValue(value: unknown, at: Position, expander: Expander | undefined): unknown {
  if (expander === undefined) return value;
  if (typeof value === 'string') return expandText(value, at, expander);
  if (Array.isArray(value)) return value.map((item, index) => expandValue(item, [...at, index], expander));
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, expandValue(item, [...at, key], expander)] as const);
  const [key, text] = entries[0] ?? [];
  return key === NUMBER || key === BOOLEAN ? cast(key, String(text).trim(), at) : Object.fromEntries(entries);
}

function cast(to: string, text: string, at: Position): unknown {
  if (to === NUMBER ? JSON_NUMBER.test(text) : text === 'true' || text === 'false') return parseJson(text);
  const wanted = to === NUMBER ? 'a number' : 'true or false';
  throw new RuleError(at, `the template gives ${quote(text)}, which is not ${wanted}`);
}

function expandText(text: string, at: Position, expander: Expander): string {
  try {
    return text.includes('{{') ? expander.expand(text) : text;
  } catch (error) {
    throw error instanceof TemplateError ? new RuleError(at, templateProblem(error)) : error;
  }
}

function checkText(text: string, at: Position, expands: boolean, findings: Findings): void {
  if (!text.includes('{{')) return;
  if (!expands) {
    if (!/\{\{-?\s*\.\w/.test(text)) return;
    return findings.warning(at, 'this is delivered as it is written; if it is a template, set expandTemplates: true');
  }
  try {
    parse(text, new Budget());
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    findings.error(at, `the template is invalid: ${templateProblem(error)}`);
  }
}

function templateProblem({ message, subject }: TemplateError): string {
  if (subject === undefined) return message;
  const isAttemptedCast = message.includes('function') && CASTS.includes(subject);
  const fix = isAttemptedCast ? `; write {${NUMBER}: '{{ .name }}'} or {${BOOLEAN}: '{{ .name }}'}` : '';
  return `${message}: ${quote(subject)}${fix}`;
}
