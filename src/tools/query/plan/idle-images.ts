import type { Rule } from '../../../model/override/rule.js';
import type { Contents } from '../contents.js';
import { selectionOf } from '../progress.js';
import { replayRules } from '../replay.js';
import type { PlanCaches } from './compare.js';

/**
 * A warning for each entry of `images`, in a new or edited rule, that would choose no image on any cluster. A status
 * counts only what a rule's selectors match, so a misspelt image would show nowhere else.
 */
export function warnOfIdleImages(before: PlanCaches, after: PlanCaches, contents: Contents): string[] {
  const rulesIn = ({ overrides, catalog }: PlanCaches, name: string): readonly Rule[] =>
    overrides.compiled(name, catalog)?.rules ?? [];
  const isNew = ({ override, hash }: Rule): boolean => rulesIn(before, override).every((old) => old.hash !== hash);
  const placeOf = ({ override, index }: Rule, entry: number): string =>
    `Override ${override}: spec.rules[${index}].images[${entry}]`;
  const [matched, chosen] = [new Set<string>(), new Set<string>()];
  const afterRule = (rule: Rule): void => {
    if (isNew(rule)) rule.changes?.images.forEach((_change, entry) => matched.add(placeOf(rule, entry)));
  };
  const onImage = (rule: Rule, entry: number): void => void chosen.add(placeOf(rule, entry));
  for (const policy of after.policyIndex.overriding.values()) {
    const rules = policy.strategies.overrides.flatMap((name) => rulesIn(after, name));
    if (!rules.some((rule) => rule.changes?.images.length && isNew(rule))) continue;
    for (const { object } of selectionOf(policy, after).entries.values()) {
      for (const cluster of after.destinationsOf(policy)) {
        replayRules({ caches: after, contents }, { object, cluster }, () => ({ afterRule, onImage }));
      }
    }
  }
  const idle = [...matched].filter((place) => !chosen.has(place));
  return idle.map(
    (place) => `${place} chooses no image of the objects that its rule matches. Check its name and from.`,
  );
}
