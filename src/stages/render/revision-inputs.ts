// What an object of a revision is rendered with: the Overrides and transforms that the revision holds.
import { typeKey, type GroupResource } from '../../api/identity.js';
import type { Catalog } from '../../model/catalog.js';
import { compileOverride } from '../../model/override/compile.js';
import type { Rule } from '../../model/override/rule.js';
import type { Facts } from '../../model/policy/compiled-policy.js';
import { bareInfo, type RevisionSettings } from '../../model/revision/content.js';
import type { KnownRemovals } from '../../model/work/render-hash.js';

const compiled = new WeakMap<RevisionSettings, { readonly catalog: Catalog; readonly rules: readonly Rule[] }>();

export function removalsIn({ transforms }: RevisionSettings, type: GroupResource): KnownRemovals {
  const found = Object.hasOwn(transforms, typeKey(type)) ? transforms[typeKey(type)] : undefined;
  return { paths: found?.paths ?? [], hash: found?.hash ?? '', obstacle: undefined, since: 0, replacing: false };
}

export function rulesIn(settings: RevisionSettings, catalog: Catalog): readonly Rule[] {
  const last = compiled.get(settings);
  if (last?.catalog === catalog) return last.rules;
  const rules = settings.overrides.flatMap(
    ({ name, spec }) => compileOverride({ metadata: { name, uid: '', resourceVersion: '' }, spec }, catalog).rules,
  );
  compiled.set(settings, { catalog, rules });
  return rules;
}

/** The clusters as they are now, and the Namespaces as they were. A rule asks about no other object. */
export function factsIn({ namespaces }: RevisionSettings, facts: Facts): Facts {
  return {
    catalog: facts.catalog,
    cluster: (name) => facts.cluster(name),
    object: (ref) =>
      Object.hasOwn(namespaces, ref.name)
        ? bareInfo(ref, { version: 'v1', uid: '', labels: namespaces[ref.name] ?? {} })
        : 'absent',
  };
}
