import { ROLLOUT_STRATEGIES, type RolloutStrategy } from '../../../api/rollout.js';
import { compileStrategy } from '../../../model/rollout/strategy.js';
import type { Check, Finding } from '../check.js';
import { listOptional } from '../hub.js';

function judgeStrategy(object: RolloutStrategy): Finding[] {
  const strategy = compileStrategy(object);
  if (!('problems' in strategy)) return [];
  const { problems } = strategy;
  const more = problems.length > 10 ? ` It has ${problems.length - 10} more.` : '';
  const cause = `It is not valid, so a policy that names it changes no cluster. ${problems.slice(0, 10).join(' ')}${more}`;
  return [
    { object: `RolloutStrategy ${object.metadata.name}`, cause, fix: 'Correct the RolloutStrategy as that says.' },
  ];
}

export const rollouts: Check = async (hub, results) => {
  const staged = (await hub.compiledPolicies()).filter(({ strategies }) => strategies.rollout.length > 0);
  const listed = await listOptional<RolloutStrategy>(hub.wds, ROLLOUT_STRATEGIES, staged.length > 0);
  const all = results.orNone('RolloutStrategies', listed);
  results.add(all.flatMap(judgeStrategy));
  const names = new Set(all.map(({ metadata }) => metadata.name));
  for (const { name, strategies } of staged) {
    const missing = strategies.rollout.filter((each) => !names.has(each));
    results.add(
      missing.map((each) => ({
        object: `BindingPolicy ${name}`,
        cause: `It names RolloutStrategy ${each}, which the hub does not have, so it changes no cluster.`,
        fix: 'Create the RolloutStrategy, or set the annotation bindery.dev/rollout to another, or to "none".',
      })),
    );
  }
  return all.length === 1 ? '1 RolloutStrategy' : `${all.length} RolloutStrategies`;
};
