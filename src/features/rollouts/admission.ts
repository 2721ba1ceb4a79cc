import type { KubeObject } from '../../api/object.js';
import { APPROVALS, ROLLOUT_STRATEGIES, type Approval } from '../../api/rollout.js';
import type { Admission, Validation } from '../../model/admission.js';
import { compileStrategy, isStageName } from '../../model/rollout/strategy.js';
import { quote } from '../../util/text.js';

export const admission: Admission = {
  rules: [
    { type: ROLLOUT_STRATEGIES, validate: validateStrategy },
    { type: APPROVALS, validate: validateApproval },
  ],
};

function validateStrategy(object: KubeObject): Validation {
  const strategy = compileStrategy(object);
  if ('problems' in strategy) return { errors: strategy.problems };
  const isGraceTooLong = strategy.failureGraceMs > strategy.progressDeadlineMs;
  const warning = 'spec.failureGrace is longer than spec.progressDeadline, which then decides when a cluster fails.';
  return { errors: [], warnings: isGraceTooLong ? [warning] : [] };
}

/** One that could match no revision or stage would be stored, and then silently approve nothing. */
function validateApproval(object: KubeObject): Validation {
  const { policy = '', revision = '', stage = '' } = (object as Approval).spec ?? {};
  const fix = `bindery rollout status ${quote(policy)} shows it`;
  const errors: string[] = [];
  if (!/.-\d+-[0-9a-f]+$/.test(revision)) {
    errors.push(
      `spec.revision is ${quote(revision)}; write the revision's whole name, such as web-7-9f2c41d0, as ${fix}.`,
    );
  }
  if (!isStageName(stage))
    errors.push(`spec.stage is ${quote(stage)}, which no stage can be called; write its name as ${fix}.`);
  return { errors };
}
