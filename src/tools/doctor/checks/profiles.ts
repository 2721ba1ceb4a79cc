import { KIND_PROFILES, type KindProfile } from '../../../api/kind-profile.js';
import { ignoring } from '../../../kube/errors.js';
import { compileProfile } from '../../../model/profile/compile.js';
import { count } from '../../../util/text.js';
import type { Check, Finding } from '../check.js';
import { listAll } from '../hub.js';

function judgeProfile({ metadata: { name }, spec }: KindProfile): Finding[] {
  const { errors } = compileProfile(name, spec);
  if (errors.length === 0) return [];
  const cause = `It is not valid, so the health and the dependencies of its type are unknown. ${errors.join(' ')}`;
  return [{ object: `KindProfile ${name}`, cause, fix: 'Correct the KindProfile as that says, or delete it.' }];
}

export const profiles: Check = async ({ wds }, results) => {
  // A hub without their CRD has none.
  const all = (await listAll<KindProfile>(wds, KIND_PROFILES).catch(ignoring(404))) ?? [];
  results.add(all.flatMap(judgeProfile));
  return count(all.length, 'KindProfile');
};
