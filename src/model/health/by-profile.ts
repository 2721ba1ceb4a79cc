import type { KubeObject } from '../../api/object.js';
import { typeName } from '../cel/values.js';
import { evaluating, type Outcome } from '../profile/evaluate.js';
import type { HealthRule } from '../profile/profile.js';
import { failed, HEALTHY, progressing, unknown, type Health } from './verdict.js';

/** Whether the rule's tests name this type of condition. */
export function mentions(rule: HealthRule, type: unknown): boolean {
  const spellings = [`'${String(type)}'`, `"${String(type)}"`];
  return [rule.healthy, rule.failed].some((test) => spellings.some((spelling) => test?.text.includes(spelling)));
}

/** `source` names the rule's profile in messages. A test that reads a field which is not there yet is false. */
export function healthByRule(live: KubeObject, rule: HealthRule, source: string): Health {
  return evaluating(live, (evaluate) => {
    const broken = (field: string, problem: string): Health =>
      unknown('ProfileFailed', `${source}, ${rule.path}.${field}: ${problem}`);
    const messageOr = (fallback: string): string => {
      const outcome = rule.message && evaluate(rule.message);
      return (outcome?.is === 'value' && typeof outcome.value === 'string' && outcome.value.trim()) || fallback;
    };

    const hasFailed = rule.failed ? truthOf(evaluate(rule.failed)) : false;
    if (typeof hasFailed === 'string') return broken('failed', hasFailed);
    if (hasFailed) return failed('FailedByProfile', messageOr(`it has failed, by ${source}`));

    const outcome = evaluate(rule.healthy);
    const isHealthy = truthOf(outcome);
    if (typeof isHealthy === 'string') return broken('healthy', isHealthy);
    if (isHealthy) return HEALTHY;
    const lack = outcome.is === 'missing' ? ` (${outcome.problem})` : '';
    return progressing('NotReady', messageOr(`it is not healthy yet, by ${source}${lack}`));
  });
}

/** A string says why there is no answer. */
function truthOf(outcome: Outcome): boolean | string {
  if (outcome.is !== 'value') return outcome.is === 'missing' ? false : outcome.problem;
  const { value } = outcome;
  return typeof value === 'boolean' ? value : `it gives a value of type ${typeName(value)}. It must give a bool`;
}
