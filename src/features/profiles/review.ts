import { typeKey, type GroupResource } from '../../api/identity.js';
import type { Catalog } from '../../model/catalog.js';
import { matchesAnything } from '../../model/policy/selector.js';
import { typeNamed } from '../../model/profile/compile.js';
import type { Profile } from '../../model/profile/profile.js';
import { quote } from '../../util/text.js';

/** What the webhook and the profile's status both say. A type that is not served may be installed later. */
export function reviewProfile(profile: Profile, catalog: Catalog): { errors: readonly string[]; warnings: string[] } {
  const { name, errors, health, dependencies } = profile;
  if (errors.length > 0) return { errors, warnings: [] };
  const unserved = (path: string, type: GroupResource): string[] =>
    catalog.find(type) || catalog.findWrapped(type) || catalog.failedGroups.has(type.group)
      ? []
      : [`${path}: the hub does not serve ${quote(typeKey(type))}. Check the lower-case plural and the API group.`];
  const catchAll = health.slice(0, -1).find(({ selector }) => matchesAnything(selector));
  const warnings = [
    ...unserved('metadata.name', typeNamed(name)),
    ...(catchAll ? [`${catchAll.path}: it selects every object, so no later rule is used. Put it last.`] : []),
    ...dependencies.flatMap(({ path, type }) => unserved(`${path}.resource`, type)),
  ];
  return { errors, warnings };
}
