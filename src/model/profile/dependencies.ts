import { isPossibleName, type GroupResource } from '../../api/identity.js';
import { oneLine } from '../../util/text.js';
import { cel } from '../cel/library.js';
import { evaluating, type Outcome } from './evaluate.js';
import type { Profile } from './profile.js';

export interface ProfileReference {
  readonly type: GroupResource;
  readonly name: string;
  readonly optional: boolean;
}

const MAX_NAMES = 256;
const MAX_NAME_LENGTH = 253;

/**
 * The objects in its own namespace that a manifest refers to, by its type's profile. A string says why they cannot be
 * told, which must not be taken for none.
 */
export function referencesByProfile(manifest: object, profile: Profile): ProfileReference[] | string {
  if (profile.dependencies.length === 0) return [];
  return evaluating(manifest, (evaluate) => {
    const references: ProfileReference[] = [];
    for (const { path, type, names, optional } of profile.dependencies) {
      const found = namesIn(evaluate(names));
      if (typeof found === 'string') return oneLine(`KindProfile ${profile.name}, ${path}.names: ${found}`);
      references.push(...found.map((name) => ({ type, name, optional })));
    }
    return references;
  });
}

function namesIn(outcome: Outcome): string[] | string {
  if (outcome.is !== 'value') {
    return outcome.is === 'missing' ? `${outcome.problem}. Test for it with has()` : outcome.problem;
  }
  const { value } = outcome;
  if (!cel().isCelList(value)) return 'it must give a list of strings';
  if (value.size > MAX_NAMES) return `it gives more than ${MAX_NAMES} names`;
  // An empty name or a null is how many types say that they refer to nothing.
  const names = [...value].filter((name) => name !== '' && name !== null);
  if (!names.every((name) => typeof name === 'string')) return 'it must give a list of strings';
  const arePossible = names.every((name) => name.length <= MAX_NAME_LENGTH && isPossibleName(name));
  return arePossible ? [...new Set(names)] : 'it gives a string that no object can have as its name';
}
