// Profiles for common custom kinds that the conditions Stalled, Reconciling and Ready do not describe.
import { typeKey, type GroupResource } from '../../api/identity.js';
import type { HealthRuleSpec } from '../../api/kind-profile.js';
import { obtain } from '../../util/collections.js';
import { compileProfile } from './compile.js';
import type { Profile } from './profile.js';

export const SHIPPED: ReadonlyMap<string, HealthRuleSpec> = new Map([]);

const compiled = new Map<string, Profile>();

/** Each is compiled at its first use, so that a process that meets none of these kinds never loads CEL. */
export function shippedProfile(type: GroupResource): Profile | undefined {
  const name = typeKey(type);
  const rule = SHIPPED.get(name);
  return rule && obtain(compiled, name, () => compileProfile(name, { health: [rule] }));
}
