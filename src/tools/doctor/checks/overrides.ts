import { OVERRIDES, type Override } from '../../../api/override.js';
import { compileOverride } from '../../../model/override/compile.js';
import { count } from '../../../util/text.js';
import type { Check } from '../check.js';
import { listOptional } from '../hub.js';

export const overrides: Check = async (hub, results) => {
  const naming = (await hub.compiledPolicies()).filter(({ strategies }) => strategies.overrides.length > 0);
  const all = results.orNone('Overrides', await listOptional<Override>(hub.wds, OVERRIDES, naming.length > 0));
  const names = new Set(all.map(({ metadata }) => metadata.name));
  const invalid = all.map((each) => compileOverride(each, hub.catalog)).filter(({ problems }) => problems.length > 0);
  results.add(
    invalid.map(({ name, problems }) => ({
      object: `Override ${name}`,
      cause: `It is not valid, so the objects that it may be meant for stay as they were delivered. ${problems[0]}`,
      fix: 'Correct the Override as that says. Its status lists every error.',
    })),
  );
  for (const { name, strategies } of naming) {
    const missing = strategies.overrides.filter((each) => !names.has(each));
    results.add(
      missing.map((each) => ({
        object: `BindingPolicy ${name}`,
        cause: `It names Override ${each}, which the hub does not have, so it delivers and removes nothing.`,
        fix: 'Create the Override, or take it out of the annotation bindery.dev/overrides.',
      })),
    );
  }
  return count(all.length, 'Override');
};
