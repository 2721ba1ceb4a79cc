import { applyRules, type RuleListeners } from '../../model/override/apply.js';
import { prepare } from '../../model/work/manifest.js';
import { render } from '../../stages/render/render.js';
import { inputsOf, schemaFor, type RenderCaches, type RenderTarget } from '../../stages/render/rendering.js';
import { parseJson, type Fields } from '../../util/json.js';
import type { Contents } from './contents.js';

/**
 * Applies an object's rules again, to see what each does. `listen` gets the object before the first, and the name of
 * the policy whose rules they are. It is not called if there are none, or if the object cannot be rendered that far.
 */
export function replayRules(
  { caches, contents }: { readonly caches: RenderCaches; readonly contents: Contents },
  target: RenderTarget,
  listen: (object: Fields, policy: string) => RuleListeners,
): void {
  const inputs = inputsOf(caches, target);
  if ('problem' in inputs || !inputs.overrides?.rules.length) return;
  const body = contents.bodyOf(target.object);
  if (typeof body !== 'object') return;
  const { policy, rules, properties } = inputs.overrides;
  const [base, found] = [render(prepare(body), target.cluster, inputs), schemaFor(caches, target, rules)];
  if ('failure' in base || 'problem' in found) return;
  const object = parseJson(base.manifest.text) as Fields;
  applyRules(object, rules, { properties, schema: found.schema, ...listen(object, policy.name) });
}
