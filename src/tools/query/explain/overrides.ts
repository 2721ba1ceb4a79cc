import { someOf } from '../../../util/text.js';
import type { Stage } from '../feature.js';
import { diffFields } from '../plan/diff.js';
import { replayRules } from '../replay.js';
import type { StageInput } from './stages.js';

const PATHS_SHOWN = 8;

/** What one rule does to an object on one cluster. */
export interface RuleEffect {
  /** The policy that names the Override. */
  readonly policy: string;
  readonly override: string;
  /** Its index in `spec.rules`. */
  readonly rule: number;
  /** The paths of the fields, and never their values. */
  readonly changed: readonly string[];
}

/** The rules that apply, in their order, as far as the first that fails. */
export function effectsOf(input: StageInput): RuleEffect[] {
  const effects: RuleEffect[] = [];
  replayRules(input, { object: input.object, cluster: input.cluster }, (patched, policy) => {
    let before = structuredClone(patched);
    return {
      afterRule: ({ override, index }): void => {
        effects.push({ policy, override, rule: index, changed: diffFields(before, patched).map(({ path }) => path) });
        before = structuredClone(patched);
      },
    };
  });
  return effects;
}

/** None of them stops an object. What an Override holds back stops at the stage of the ManifestWork. */
export function overrideStages(input: StageInput, effects: readonly RuleEffect[]): Stage[] {
  const applied = effects.map(({ override, rule, changed }): Stage => {
    const what = changed.length === 0 ? 'matches, and changes nothing' : `changes ${someOf(changed, PATHS_SHOWN)}`;
    return { stage: 'override', state: 'done', message: `${nameOf(override, rule)} ${what}` };
  });
  const skipped = input.policies.flatMap((name) => whySkipped(input, name));
  return [...applied, ...skipped.map((message): Stage => ({ stage: 'override', state: 'skipped', message }))];
}

/** Why a policy, or one of its Overrides, has no part in the rendering. */
function whySkipped({ caches, contents, object, cluster }: StageInput, name: string): string[] {
  if (caches.policyIndex.overriding.size === 0) return [];
  const policy = caches.policy(name);
  const rendering = contents.rendering(object, cluster, policy);
  if (typeof rendering === 'string' || 'problem' in rendering) return [];
  if (rendering.conflict) return [`policy ${name} is overruled. ${rendering.conflict.message}`];
  return policy.strategies.overrides.flatMap((override) => {
    const rules = caches.overrides.compiled(override, caches.catalog)?.rules ?? [];
    const reasons = rules.flatMap((rule) => rule.whyNot(object, cluster, caches) ?? []);
    return reasons.length < rules.length
      ? []
      : [`no rule of Override ${override} matches: ${someOf(reasons) || 'it has none'}`];
  });
}

function nameOf(override: string, index: number): string {
  return `Override ${override} spec.rules[${index}]`;
}
