import { describe, typeKey, type ObjectRef } from '../../../api/identity.js';
import { DEPENDENCIES_ANNOTATION } from '../../../api/marks.js';
import type { Caches } from '../../../cache/caches.js';
import { Reader } from '../../../cache/reader.js';
import { followsType } from '../../../model/dependencies.js';
import { leftDataOn } from '../../../model/left-data.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { dependenciesIn } from '../../../stages/dependencies/resolve.js';
import { Contents } from '../contents.js';
import { READ_ROUNDS, ReadReferences, whoRefers } from '../dependencies.js';
import type { QuerySource, Stage } from '../feature.js';
import { overrideCachesFor } from '../render-inputs.js';

/** Whether one policy sends an object along with those that it selects. */
export interface Following {
  /** The clusters that it follows to, each with the objects that refer to it there. */
  readonly users: ReadonlyMap<string, readonly ObjectRef[]>;
  /** Those that refer to it, if the hub lacks it. */
  readonly missedBy: readonly ObjectRef[];
  readonly reasons: readonly string[];
  /** Why it may follow to other clusters too. */
  readonly unknown: readonly string[];
}

/** By the name of each policy that has `bindery.dev/dependencies`. */
export async function readFollowing(source: QuerySource, ref: ObjectRef): Promise<Map<string, Following>> {
  const { caches } = source;
  const policies = [...caches.policyIndex.names()]
    .map((name) => caches.policy(name))
    .filter((each) => each.dependencies);
  if (policies.length === 0 || ref.namespace === '') return new Map();
  const followers = policies.filter((policy) => followsType(policy, ref));
  if (followers.length > 0) await Promise.all([source.loadFor?.(followers), source.loadProfiles?.([])]);
  const readsNamespaces = followers.some((policy) => overrideCachesFor(caches, policy).includes(caches.namespaces));
  if (readsNamespaces) await source.loadOptional?.(caches.namespaces);
  const contents = new Contents(caches);
  const references = new ReadReferences(caches, contents);
  // A command needs them to tell which policies contend for the object's rendering. The controller has its own.
  caches.references ??= references;
  for (let round = 0, unread: string | undefined; ; round += 1) {
    references.invalidate();
    const found = new Map(policies.map((each) => [each.name, followingOf(caches, references, each, ref, unread)]));
    if (!contents.wantsBodies || unread !== undefined || round === READ_ROUNDS) return found;
    unread = await contents.readWanted(new Reader(source.wds));
  }
}

function followingOf(
  caches: Caches,
  references: ReadReferences,
  policy: CompiledPolicy,
  ref: ObjectRef,
  unread: string | undefined,
): Following {
  const users = new Map<string, readonly ObjectRef[]>();
  const missedBy: ObjectRef[] = [];
  if (!followsType(policy, ref)) {
    return { users, missedBy, reasons: [`${DEPENDENCIES_ANNOTATION} does not list ${typeKey(ref)}`], unknown: [] };
  }
  const [reasons, unknown] = [new Set<string>(), new Set<string>()];
  for (const cluster of caches.destinationsOf(policy)) {
    const { used, gap } = references.referencesIn(policy, ref.namespace, cluster);
    const usage = used.get(ref.key);
    const [found] = usage ? dependenciesIn(policy, { used: new Map([[ref.key, usage]]), gap }, caches) : [];
    if (found === undefined) {
      if (gap) unknown.add(unread ?? gap.message);
      continue;
    }
    const who = whoRefers(found.users);
    if (found.state === 'followed') users.set(cluster, found.users);
    if (found.state === 'missing') missedBy.push(...found.users);
    if (found.state === 'unknown') unknown.add(`${describe(ref)} is not known`);
    else if (found.state === 'excluded') reasons.add(`${who}, but ${found.why}`);
    else reasons.add(found.state === 'followed' ? `it is a dependency: ${who}` : who);
  }
  if (reasons.size + unknown.size === 0) reasons.add('nothing that it delivers refers to it');
  return { users, missedBy, reasons: [...reasons], unknown: [...unknown] };
}

/** The clusters on which the object was left as data when it stopped being a dependency. */
export function clustersLeftOn(caches: Caches, ref: ObjectRef): string[] {
  const clusters = [...caches.clusters.items.values()];
  return clusters.filter((each) => leftDataOn(each).some((left) => left.ref.key === ref.key)).map(({ name }) => name);
}

export function leftDataStage(cluster: string): Stage {
  const message = `it is no longer delivered, and was left on ${cluster} because it may hold data or be needed there`;
  return { stage: 'member', state: 'skipped', message };
}
