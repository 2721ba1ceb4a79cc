import { groupOf } from '../../api/identity.js';
import type { ImageChange } from '../../api/override.js';
import type { Schema } from '../../kube/schemas.js';
import type { Fields } from '../../util/json.js';
import { storable } from '../../util/text.js';
import { Expander } from '../template/expander.js';
import type { Properties } from '../work/render-hash.js';
import { positionText, RuleError } from './fault.js';
import { applyImageChanges } from './images.js';
import { applyJsonPatch } from './json-patch.js';
import { Cost } from './limits.js';
import { applyMerge } from './merge.js';
import { isSecretData, OWN_MARKS, ownMarksOf, SECRET_DATA, whyBadMetadata } from './protected.js';
import { needsSchema, type Rule } from './rule.js';
import { expandValue } from './values.js';

export interface RuleListeners {
  /** Called after each rule, while the object is as that rule left it. */
  readonly afterRule?: (rule: Rule) => void;
  /** Called whenever an entry of a rule's `images` chooses an image. */
  readonly onImage?: (rule: Rule, entry: number) => void;
}

export interface RuleInputs extends RuleListeners {
  /** Needed if a rule `expandsTemplates`. */
  readonly properties?: Properties | undefined;
  /** Needed if the rules `needsSchema`. */
  readonly schema?: Schema | undefined;
}

export interface RuleFailure {
  readonly rule: Rule;
  /** The position in the Override, such as `spec.rules[0].jsonPatch[1]`. */
  readonly field: string;
  /** It never quotes a Secret's data. */
  readonly error: { readonly message: string };
}

/**
 * Applies the rules that `matchRules` gave to a parsed manifest, in place. After a failure the object is of no use.
 * `reads` names the cluster's properties that the result, or the failure, depends on.
 */
export function applyRules(
  object: Fields,
  rules: readonly Rule[],
  inputs: RuleInputs,
): { reads: string[]; failure: RuleFailure | undefined } {
  const expander = new Expander(inputs.properties ?? new Map());
  const cost = new Cost();
  for (const rule of rules) {
    try {
      applyRule(object, rule, inputs, rule.expandsTemplates ? expander : undefined, cost);
      inputs.afterRule?.(rule);
    } catch (error) {
      if (!(error instanceof RuleError)) throw error;
      const field = storable(positionText(['spec', 'rules', rule.index, ...error.at]), 300);
      return { reads: expander.reads(), failure: { rule, field, error: { message: error.message } } };
    }
  }
  return { reads: expander.reads(), failure: undefined };
}

function applyRule(
  object: Fields,
  rule: Rule,
  { schema, onImage }: RuleInputs,
  expander: Expander | undefined,
  cost: Cost,
): void {
  if (rule.changes === undefined) throw new RuleError([], 'the rule is invalid');
  const { images, merge, jsonPatch } = rule.changes;
  const group = groupOf(String(object.apiVersion));
  if (group === '' && object.kind === 'Secret') {
    if (Object.keys(merge ?? {}).some(isSecretData)) throw new RuleError(['merge'], SECRET_DATA);
    const index = jsonPatch.findIndex(({ path, from }) => isSecretData(path[0]) || isSecretData(from?.[0]));
    if (index >= 0) throw new RuleError(['jsonPatch', index], SECRET_DATA);
  }
  const touchesMetadata =
    merge?.metadata !== undefined ||
    jsonPatch.some(({ path, from }) => path[0] === 'metadata' || from?.[0] === 'metadata');
  const marks = touchesMetadata ? ownMarksOf(object) : undefined;

  if (images.length > 0) {
    const changes = expandValue(images, ['images'], expander) as ImageChange[];
    applyImageChanges(object, changes, expander !== undefined, cost, (entry) => onImage?.(rule, entry));
  }
  if (merge !== undefined) {
    const byKey = needsSchema([rule], { group });
    // To replace the lists instead would drop every container but the one that the patch names.
    if (byKey && schema === undefined) throw new RuleError(['merge'], "the hub's schema for this type is not known");
    applyMerge(object, expandValue(merge, ['merge'], expander) as Fields, byKey ? schema : undefined, cost);
  }
  applyJsonPatch(object, jsonPatch, expander, cost);

  if (marks === undefined) return;
  const problem = whyBadMetadata(object) ?? (ownMarksOf(object) === marks ? undefined : OWN_MARKS);
  if (problem !== undefined) throw new RuleError([], problem);
}
