import type { KindProfile } from '../../../api/kind-profile.js';
import { compileProfile } from '../../../model/profile/compile.js';
import { count } from '../../../util/text.js';
import type { Check, Finding } from '../check.js';

function judgeProfile({ metadata: { name }, spec }: KindProfile): Finding[] {
  const { errors } = compileProfile(name, spec);
  if (errors.length === 0) return [];
  const cause = `It is not valid, so the health and the dependencies of its type are unknown. ${errors.join(' ')}`;
  return [{ object: `KindProfile ${name}`, cause, fix: 'Correct the KindProfile as that says, or delete it.' }];
}

export const profiles: Check = async (hub, results) => {
  const all = results.orNone('KindProfiles', await hub.profiles());
  results.add(all.flatMap(judgeProfile));
  return count(all.length, 'KindProfile');
};
