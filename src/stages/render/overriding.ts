// Which rules of which policy's Overrides make an object for a cluster.
import { describe } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Unavailable } from '../../cache/override-cache.js';
import { isLoading, type PolicyCaches } from '../../cache/policy-caches.js';
import { followsType } from '../../model/dependencies.js';
import type { FleetFacts } from '../../model/facts.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { matchRules, type Rule } from '../../model/override/rule.js';
import { isFrozen, matchDelivery, type CompiledPolicy, type Facts } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import type { RevisionSettings } from '../../model/revision/content.js';
import { markOf } from '../../model/work/names.js';
import { entryIn } from '../../model/work/packing.js';
import { patchedBy } from '../../model/work/patch-record.js';
import type { Work } from '../../model/work/work.js';
import { compare } from '../../util/collections.js';
import { chooseWinner, type Contender, type Copy, type Precedence } from './precedence.js';
import { factsIn, rulesIn } from './revision-inputs.js';

export type OverrideCaches = PolicyCaches & CacheReader<'overrides' | 'policyIndex' | keyof FleetFacts>;

/** One object on its way to one cluster. */
export interface RenderTarget {
  /** Without one, it is rendered as the policies that want it there would have it. */
  readonly policy?: CompiledPolicy | undefined;
  readonly object: ObjectInfo;
  readonly cluster: string;
  /** Set for an object of the policy's revision, which is rendered with these and not with what the hub has now. */
  readonly settings?: RevisionSettings | undefined;
}

export interface Overriding {
  /** The policy whose rendering goes to the cluster. */
  readonly policy: CompiledPolicy;
  /** Those of its rules that apply. */
  readonly rules: readonly Rule[];
  /** The other policies that want the object there. */
  readonly rivals: readonly CompiledPolicy[];
  /** The choice rests on other policies' works. */
  readonly readsWorks: boolean;
  /** Set if the target's policy has other rules, and must yield. */
  readonly overruled?: { readonly why: Precedence; readonly rules: readonly Rule[] | Unavailable };
}

interface Candidate extends Contender {
  readonly policy: CompiledPolicy;
  readonly rules: readonly Rule[] | Unavailable;
  /** Equal for the same changes. */
  readonly changes: string;
}

const NO_RULES: readonly Rule[] = [];

/** Undefined if no policy that may want the object names an Override, which takes no time on a hub where none does. */
export function overridingOf(caches: OverrideCaches, target: RenderTarget): Overriding | Unavailable | undefined {
  const { policy: own, object, cluster, settings } = target;
  if (own && settings) {
    const rules = matching(caches, rulesIn(settings, caches.catalog), target, factsIn(settings, caches));
    return 'problem' in rules ? rules : { policy: own, rules, rivals: [], readsWorks: false };
  }
  if (caches.policyIndex.overriding.size === 0 && !own?.strategies.overrides.length) return undefined;
  const others = othersFor(caches, target);
  const possible = own ? [own, ...others] : others;
  if (!possible.some((policy) => namesOverrides(caches, policy))) return undefined;

  const candidates = possible.map((policy) => candidateOf(caches, policy, target));
  const differ = (among: readonly Candidate[]): boolean => among.some(({ changes }) => changes !== among[0]?.changes);
  const mayDiffer = differ(candidates);
  let readsWorks = false;
  const copiesOf = ({ name }: Contender): Copy[] | 'unknown' => {
    readsWorks = true;
    const works = caches.worksOf(name, cluster, object.key);
    if (works === 'unknown') return works;
    // A manifest that was edited by hand has lost its record, and must not pass for a plain one.
    const entries = works.map((work) => entryIn(work, object.key));
    return entries.map((entry) => ({ binding: name, by: entry?.uid ? patchedBy(entry) : undefined }));
  };
  const contenders: Candidate[] = [];
  for (const candidate of candidates) {
    const { policy } = candidate;
    let verdict = policy === own ? 'yes' : wants(caches, policy, target);
    if (verdict === 'unknownWorks') return unknownWorks(target);
    // To work references out takes renderings, so a dependency counts as wanted once the policy's works hold it.
    if (verdict === 'no' && mayDiffer && followsType(policy.unfrozen ?? policy, object)) {
      const copies = copiesOf(candidate);
      if (copies === 'unknown') return unknownWorks(target);
      if (copies.length > 0) verdict = 'yes';
    }
    if (verdict === 'unknown' && mayDiffer) return unknownRival(caches, policy, target);
    if (verdict === 'yes') contenders.push(candidate);
  }

  const [first, ...rest] = contenders;
  if (first === undefined || !(readsWorks || contenders.some(({ policy }) => namesOverrides(caches, policy))))
    return undefined;
  const copiesOfAll = (tied: readonly Contender[]): Copy[] | 'unknown' => {
    const copies = tied.map(copiesOf);
    return copies.every((each) => each !== 'unknown') ? copies.flat() : 'unknown';
  };
  const choice = differ(contenders) ? chooseWinner([first, ...rest], copiesOfAll) : undefined;
  if (choice === 'unknown') return unknownWorks(target);
  // A policy that asks for the same changes as the winner has no conflict with it.
  const { policy, rules, changes } = choice?.winner ?? first;
  if ('problem' in rules) return policy === own ? rules : ofAnother(policy, target, rules);
  const rivals = contenders.flatMap((each) => (each.policy === own ? [] : each.policy));
  const yields = choice && own && first.changes !== changes;
  return {
    policy,
    rules,
    rivals,
    readsWorks,
    ...(yields && { overruled: { why: choice.why(first), rules: first.rules } }),
  };
}

/** True too of a policy that is frozen, if it has that annotation or the annotation has vanished. */
export function namesOverrides(caches: CacheReader<'policyIndex'>, policy: CompiledPolicy): boolean {
  return policy.strategies.overrides.length > 0 || (isFrozen(policy) && caches.policyIndex.overriding.has(policy.name));
}

/** A policy that is faulty may have lost the routes to the objects that it has patched. */
function othersFor(caches: OverrideCaches, { policy: own, object, cluster }: RenderTarget): CompiledPolicy[] {
  const all = new Set([...caches.policiesFor(object), ...caches.policyIndex.faultyOverriding]);
  if (![...all, own].some((policy) => policy && namesOverrides(caches, policy))) return [];
  const others = [...all].filter(
    (policy) =>
      policy.name !== own?.name &&
      policy === caches.policy(policy.name) &&
      caches.placementOf(policy, cluster) !== 'no',
  );
  return others.sort((a, b) => compare(a.name, b.name));
}

function wants(caches: OverrideCaches, policy: CompiledPolicy, target: RenderTarget): Verdict | 'unknownWorks' {
  const { object, cluster } = target;
  const asWritten = policy.unfrozen ?? policy;
  const selects = matchDelivery(asWritten, object, cluster, caches);
  if (selects === 'yes') return selects;
  if (target.policy === undefined && caches.follows(asWritten, object, cluster) === 'yes') return 'yes';
  // A policy that is frozen or faulty keeps what it has patched, whatever it says now.
  if (!namesOverrides(caches, policy) || (policy.unfrozen === undefined && selects !== 'broken')) return selects;
  const isPatched = (work: Work): boolean => patchedBy(entryIn(work, object.key)) === markOf(policy.name);
  if (caches.knownCarriers(object.key, cluster).some(isPatched)) return 'yes';
  // Its own works may be on another replica. Asking has them listed, and they are among the known ones from then on.
  const mayHold = asWritten.matchType(object) !== 'no';
  return mayHold && caches.worksOf(policy.name, cluster, object.key) === 'unknown' ? 'unknownWorks' : selects;
}

function candidateOf(caches: OverrideCaches, policy: CompiledPolicy, target: RenderTarget): Candidate {
  const { name, priority } = policy;
  const rules = rulesOf(caches, policy, target);
  const changes = 'problem' in rules ? `unknown to ${name}` : changesOf(rules);
  return {
    policy,
    name,
    priority,
    rules,
    changes,
    isPlain: changes === '',
    isStaged: caches.policyIndex.staged.has(name),
  };
}

export function changesOf(rules: readonly Rule[]): string {
  return rules.map(({ hash }) => hash).join();
}

function rulesOf(caches: OverrideCaches, policy: CompiledPolicy, target: RenderTarget): readonly Rule[] | Unavailable {
  if (!namesOverrides(caches, policy)) return NO_RULES;
  if (isFrozen(policy)) return { state: 'blocked', problem: 'It is frozen; see its status.' };
  const named = caches.overrides.named(policy.strategies.overrides, caches.catalog);
  return 'problem' in named ? named : matching(caches, named.rules, target, caches);
}

function matching(
  caches: OverrideCaches,
  rules: readonly Rule[],
  { object, cluster }: RenderTarget,
  facts: Facts,
): readonly Rule[] | Unavailable {
  const match = matchRules(rules, object, cluster, facts);
  if (match.verdict === 'yes') return match.rules;
  if (match.verdict === 'broken') {
    const { override, problems } = match.rule;
    const effect = `The objects that it may be meant for stay as they were delivered until Override ${override} is mended`;
    return { state: 'blocked', problem: `${effect}: ${problems[0] ?? 'see its status.'}` };
  }
  const isAbsent = caches.cluster(cluster) === 'absent';
  const hasFailed = [caches.clusters, caches.namespaces].some(({ synced, failure }) => !synced && failure);
  const cause = isAbsent ? 'create its ManagedCluster' : 'its labels, or those of the namespace, are not known';
  const problem = `Cannot tell which rules of the Overrides apply to ${describe(object)} on cluster ${cluster}: ${cause}.`;
  return { state: isAbsent || hasFailed ? 'blocked' : 'unknown', problem, mayPass: true };
}

function ofAnother({ name }: CompiledPolicy, { object, cluster }: RenderTarget, cause: Unavailable): Unavailable {
  const problem = `${describe(object)} goes to cluster ${cluster} as policy ${name} renders it, which it cannot do.`;
  return { ...cause, problem: `${problem} ${cause.problem}` };
}

function unknownRival(caches: OverrideCaches, rival: CompiledPolicy, { object, cluster }: RenderTarget): Unavailable {
  const problem =
    `Cannot tell whether policy ${rival.name} sends ${describe(object)} to cluster ${cluster} too, with other ` +
    'Overrides. See its status.';
  return { state: isLoading(caches, rival) ? 'unknown' : 'blocked', problem, mayPass: true };
}

function unknownWorks({ object, cluster }: RenderTarget): Unavailable {
  return {
    state: 'unknown',
    problem: `The other ManifestWorks with ${describe(object)} for ${cluster} are not known.`,
  };
}
