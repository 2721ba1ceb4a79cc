import { groupOf, refTo, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import { EXTENSIONS_ANNOTATION } from '../../api/marks.js';
import type { Labels, Metadata, ResourceType } from '../../api/object.js';
import type { BindingPolicy, Modulation } from '../../api/policy.js';
import type { Catalog } from '../catalog.js';
import type { ObjectInfo } from '../object-info.js';
import { Clause } from './clause.js';
import { freeze, idlePolicy, plainMatch, type CompiledPolicy, type Facts, type Match } from './compiled-policy.js';
import { dependencyTypes, routesToDependencies } from './dependency-types.js';
import { excessIn } from './limits.js';
import { mergeModulations, statusRequestOf } from './modulation.js';
import { applyOptionsOf, guardsOf, guardsVersion, keepDataOf, optionProblems, priorityOf } from './options.js';
import { isBinderysOwn, isHubsOwn, isMadeByEachCluster } from './own-objects.js';
import { compileSelectors, matchesAnything, matchLabels } from './selector.js';
import { hasInvalidStrategy, strategiesOf, vanishedMessage, vanishedStrategies } from './strategies.js';
import { both, either, opposite, type Verdict } from './verdict.js';

// Owner references can form a cycle.
export const MAX_OWNER_DEPTH = 8;

/** Between a Pod and these owners is another type, which must be watched even if the policy does not select it. */
const POD_OWNERS_BETWEEN = new Map<string, GroupResource>([
  ['deployments.apps', { group: 'apps', resource: 'replicasets' }],
  ['cronjobs.batch', { group: 'batch', resource: 'jobs' }],
]);

/** Changes whenever compiling this policy or Binding could give another result. */
export function versionOf(metadata: Metadata): string {
  return `${metadata.uid}/${metadata.generation}/${guardsVersion(metadata)}${metadata.annotations?.[EXTENSIONS_ANNOTATION] ?? ''}`;
}

export function originOf({ name, uid, generation }: Metadata): Pick<CompiledPolicy, 'name' | 'uid' | 'generation'> {
  return { name, uid, generation: generation ?? 0 };
}

export function compilePolicy(policy: BindingPolicy, catalog: Catalog): CompiledPolicy {
  const compiled = withDependencies(compileSpec(policy, catalog), catalog);
  const vanished = vanishedStrategies(policy).map(vanishedMessage);
  return vanished.length > 0 || hasInvalidStrategy(policy.metadata) ? freeze(compiled, vanished) : compiled;
}

function withDependencies(policy: CompiledPolicy, catalog: Catalog): CompiledPolicy {
  if (policy.strategies.dependencies.length === 0) return policy;
  const { types: dependencies, problems } = dependencyTypes(policy.strategies.dependencies, catalog);
  const following = {
    ...policy,
    dependencies,
    types: [...new Set([...policy.types, ...dependencies.filter((type) => catalog.deliverable.includes(type))])],
    routes: [...policy.routes, ...routesToDependencies(dependencies, policy.routes)],
  };
  return problems.length > 0 ? freeze(following, problems) : following;
}

function compileSpec({ metadata, spec }: BindingPolicy, catalog: Catalog): CompiledPolicy {
  const ofMetadata = {
    ...originOf(metadata),
    source: 'policy',
    version: versionOf(metadata),
    keepData: keepDataOf(metadata),
    extensions: metadata.annotations?.[EXTENSIONS_ANNOTATION],
    guards: guardsOf(metadata),
    strategies: strategiesOf(metadata),
    priority: priorityOf(metadata),
    applyOptions: applyOptionsOf(metadata),
  } as const;
  const excess = excessIn(spec);
  if (excess !== undefined) {
    // A spec that is past a limit is not read, so it could have meant anything, and all that was delivered is kept.
    return { ...idlePolicy(metadata.name, 'frozen'), ...ofMetadata, problems: [excess, ...optionProblems(metadata)] };
  }
  const everyClause = spec?.wantSingletonReportedState ? { wantSingletonReportedState: true } : {};
  const clauses = (spec?.downsync ?? []).map(
    (clause, index) => new Clause({ ...clause, ...everyClause }, `spec.downsync[${index}]`, catalog),
  );
  const clusterSelectors = compileSelectors(spec?.clusterSelectors ?? [], 'spec.clusterSelectors');
  const matcher = new ObjectMatcher(clauses, catalog);
  const readers = clauses.flatMap(({ namespaceSelectors: of }) => (of && !matchesAnything(of) ? [of] : []));
  const namespaceClass = (labels: Labels): string => readers.map((selectors) => matchLabels(selectors, labels)).join();
  return {
    ...ofMetadata,
    problems: [...clusterSelectors.problems, ...clauses.flatMap((each) => each.problems), ...optionProblems(metadata)],
    statusRequest: statusRequestOf(clauses.map((clause) => clause.modulation)),
    routes: clauses.flatMap((clause) => clause.routes()),
    types: matcher.types,
    namespaceClass: readers.length > 0 ? namespaceClass : undefined,
    matchType: (type) => matcher.matchType(type),
    matchObject: (ref, facts) => matcher.matchObject(ref, facts),
    matchWithoutOwner: (object, facts) => matcher.matchWithoutOwner(object, facts),
    matchCluster: (name, facts) => {
      if (clusterSelectors.valid.length + clusterSelectors.problems.length === 0) return 'no';
      const cluster = facts.cluster(name);
      if (typeof cluster === 'string') return cluster === 'absent' ? 'no' : 'unknown';
      return matchLabels(clusterSelectors, cluster.labels);
    },
  };
}

/** Matches objects against a policy's clauses. */
class ObjectMatcher {
  /** The types that must be watched. */
  readonly types: readonly ResourceType[];

  constructor(
    private readonly clauses: readonly Clause[],
    catalog: Catalog,
  ) {
    const selected = catalog.deliverable.filter((type) => this.matchType(type) === 'yes');
    const podOwners = selected.some((type) => typeKey(type) === 'pods') ? selected : [];
    const between = podOwners.flatMap((type) => POD_OWNERS_BETWEEN.get(typeKey(type)) ?? []);
    this.types = [...new Set([...selected, ...between.flatMap((type) => catalog.find(type) ?? [])])];
  }

  matchType(type: GroupResource): Verdict {
    return this.clauses.reduce<Verdict>((verdict, clause) => either(verdict, clause.matchType(type)), 'no');
  }

  matchObject(ref: ObjectRef, facts: Facts): Match {
    const byName = this.clauses.reduce<Verdict>((verdict, clause) => either(verdict, clause.matchName(ref)), 'no');
    if (byName === 'no') return plainMatch('no');
    const object = facts.object(ref);
    if (object === 'unknown') return plainMatch(both(byName, 'unknown'));
    if (object === 'absent' || object.terminating || isHubsOwn(object)) return plainMatch('no');

    const { matched, named, modulations } = this.match(object, facts);
    if (matched === 'no') return plainMatch('no');
    const unnamed = named === 'yes' || isMadeByEachCluster(object) ? 'no' : this.matchWithoutOwner(object, facts);
    const verdict = either(named, both(matched, unnamed));
    if (verdict !== 'yes') return plainMatch(verdict);
    const [first, ...others] = modulations;
    return { verdict, modulation: first && others.length === 0 ? first : mergeModulations(...modulations) };
  }

  /** `named` is the verdict of those clauses alone that spell the object's name out. */
  private match(object: ObjectInfo, facts: Facts): { matched: Verdict; named: Verdict; modulations: Modulation[] } {
    let matched: Verdict = 'no';
    let named: Verdict = 'no';
    const modulations: Modulation[] = [];
    for (const clause of this.clauses) {
      const verdict = clause.matchObject(object, facts);
      if (verdict === 'no') continue;
      matched = either(matched, verdict);
      if (clause.names(object.name)) named = either(named, verdict);
      if (verdict === 'yes') modulations.push(clause.modulation);
      // A clause that is undecided may be the one that protects the member's copy from being overwritten.
      else if (clause.modulation.createOnly) modulations.push({ createOnly: true });
    }
    return { matched, named, modulations };
  }

  /** `yes` if no controlling owner is selected, however far up. One that is will create the object on the member. */
  matchWithoutOwner(object: ObjectInfo, facts: Facts): Verdict {
    let verdict: Verdict = 'yes';
    for (let depth = 0, child = object; depth < MAX_OWNER_DEPTH; depth += 1) {
      const owner = this.ownerOf(child, facts);
      if (typeof owner === 'string') return both(verdict, owner);
      // In a cycle each would be left for another to create, and none would be delivered.
      if (owner.uid === object.uid) return 'yes';
      const { matched, named } = this.match(owner, facts);
      verdict = both(verdict, opposite(isBinderysOwn(owner) ? 'no' : isMadeByEachCluster(owner) ? named : matched));
      child = owner;
    }
    return verdict;
  }

  /** The controlling owner or, where the chain ends, whether the object may be delivered. */
  private ownerOf({ controller, namespace }: ObjectInfo, facts: Facts): ObjectInfo | Verdict {
    if (controller === undefined) return 'yes';
    const type = facts.catalog.findKind(controller.apiVersion, controller.kind);
    if (type === undefined) {
      return this.clauses.some((clause) => clause.isBlindTo(groupOf(controller.apiVersion))) ? 'unknown' : 'yes';
    }
    if (!this.types.some((watched) => watched.group === type.group && watched.resource === type.resource)) {
      // A typo in the owner's resource name must not cause what the owner creates to be delivered.
      return this.clauses.some((clause) => clause.mayHaveMeant(type)) ? 'broken' : 'yes';
    }
    const owner = facts.object(refTo(type, type.namespaced ? namespace : '', controller.name));
    if (owner === 'unknown') return 'unknown';
    // Either the owner's event is late, or the garbage collector is about to take this object.
    return owner === 'absent' || owner.uid !== controller.uid ? 'broken' : owner;
  }
}
