import { isDeepStrictEqual } from 'node:util';
import { describe, refOfKey, type GroupResource, type ObjectRef } from '../../../api/identity.js';
import { IGNORE_FIELDS, MAX_REMOVALS } from '../../../api/marks.js';
import type { CacheReader } from '../../../cache/caches.js';
import { sameRemovals } from '../../../cache/transform-cache.js';
import { isDirect } from '../../../model/cluster-record.js';
import { followsType, type Usage } from '../../../model/dependencies.js';
import type { FleetFacts } from '../../../model/facts.js';
import { whyProtected } from '../../../model/hosting.js';
import { isData } from '../../../model/left-data.js';
import { hasTemplates, type ObjectInfo } from '../../../model/object-info.js';
import type { CompiledPolicy, Fact } from '../../../model/policy/compiled-policy.js';
import { holdsData } from '../../../model/work/data.js';
import type { Manifest } from '../../../model/work/manifest.js';
import { entryIn } from '../../../model/work/packing.js';
import { stampedLike } from '../../../model/work/restart-stamp.js';
import { isWanted } from '../../../stages/pack/release.js';
import { changesOf } from '../../../stages/render/overriding.js';
import { inputsOf } from '../../../stages/render/rendering.js';
import type { Selection, SelectionView } from '../../../stages/select/selection.js';
import { obtain } from '../../../util/collections.js';
import type { Contents } from '../contents.js';
import { describeMissing, needsOn } from '../dependencies.js';
import { selectionOf } from '../progress.js';
import { effectOf, isKeptOn } from '../removal.js';
import { isStaged } from '../rollout/access.js';
import type { DeliveryCaches } from '../views.js';
import type { Change, Move, Planned } from './change.js';
import { faultsOf } from './problems.js';

export type PlanCaches = DeliveryCaches &
  SelectionView &
  CacheReader<'policyIndex' | 'profiles' | 'references' | keyof FleetFacts>;

interface DesiredObject {
  readonly object: ObjectInfo;
  readonly policies: CompiledPolicy[];
  createOnly: boolean;
  /** What refers to it, for each of those policies that sends it only as a dependency. */
  readonly usages: Usage[];
}

interface Sending {
  readonly action: 'add' | 'update';
  readonly manifest: Manifest;
  readonly previous?: Manifest | undefined;
}

/** One pass over what some policies deliver before and after. It is final only if it lacked nothing. */
export class Comparison {
  readonly planned: Planned[] = [];
  readonly moves: Move[] = [];
  readonly warnings = new Set<string>();
  /** What the edits would leave undeliverable. */
  readonly errors = new Set<string>();
  readonly lacks = { policies: new Set<CompiledPolicy>(), works: false, properties: false };

  constructor(
    private readonly before: PlanCaches,
    private readonly after: PlanCaches,
    private readonly contents: { readonly before: Contents; readonly after: Contents },
    names: readonly string[],
  ) {
    const refs = new Map<string, ObjectRef>();
    for (const name of names) {
      for (const caches of [before, after]) {
        const selection = selectionOf(caches.policy(name), caches);
        for (const [key, { object }] of selection.entries) refs.set(key, object);
        for (const ref of this.referredTo(caches, selection)) refs.set(ref.key, ref);
      }
      if (after.policy(name).guards.suspended) {
        this.warnings.add(`Policy ${name} is suspended, so what it would change is left out.`);
      }
      if (!isStuck(before, name) && !leavesStages(before, after, name)) continue;
      this.lacks.works = true;
      const works = [...before.works.clustersOf(name)].flatMap((cluster) => before.works.inMailbox(name, cluster));
      for (const { ref } of works.flatMap(({ entries }) => entries)) refs.set(ref.key, ref);
    }
    const stuck = [...before.policyIndex.names()].filter((name) => isStuck(before, name));
    const unstaged = names.filter((name) => leavesStages(before, after, name));
    for (const ref of refs.values()) this.compare(ref, stuck, unstaged);
    for (const name of this.planned.some(({ change }) => change.action === 'remove') ? names : []) {
      if (after.policy(name).guards.limit === undefined) continue;
      this.warnings.add(`Policy ${name} has ${MAX_REMOVALS}; removals past that would wait for "bindery approve".`);
    }
  }

  private referredTo(caches: PlanCaches, selection: Selection): ObjectRef[] {
    const { policy, destinations, entries } = selection;
    if (policy.dependencies === undefined) return [];
    if ([...entries.values()].some(({ object }) => hasTemplates(object))) this.lacks.properties = true;
    return [...destinations.keys()].flatMap((cluster) => {
      const { dependencies, gaps } = needsOn(caches, selection, cluster);
      if (caches === this.after) {
        const missing = dependencies.filter(({ state, required }) => state === 'missing' && required);
        for (const line of [...gaps, ...missing.map(describeMissing)])
          this.warnings.add(`Policy ${policy.name}: ${line}.`);
      }
      return dependencies.map(({ ref }) => ref);
    });
  }

  private compare(ref: ObjectRef, stuck: readonly string[], unstaged: readonly string[]): void {
    const [was, will] = [this.desiredByCluster(this.before, ref), this.desiredByCluster(this.after, ref)];
    const stranded = [...stuck, ...unstaged].flatMap((name) => [...this.before.works.clustersOf(name)]);
    for (const cluster of new Set([...was.keys(), ...will.keys(), ...stranded])) {
      const [selected, next] = [was.get(cluster), will.get(cluster)];
      // What a rollout has given the cluster need not be the hub's content, so there the works tell what it has.
      const carriers = unstaged.filter((name) => this.isCarried(ref, cluster, name));
      const goesByWorks =
        (carriers.length > 0 || selected?.policies.some(({ name }) => unstaged.includes(name))) &&
        !next?.policies.some((policy) => isStaged(this.after, policy));
      const isCarried = goesByWorks && this.isCarried(ref, cluster);
      const old = goesByWorks && !isCarried ? undefined : selected;
      const holders = [...stuck.filter((name) => this.keeps(name, ref, cluster)), ...carriers];
      const isHeld = holders.length > 0;
      if (!old && !next && !isHeld) continue;
      if (next === undefined) {
        this.planRemoval(ref, cluster, [...holders, ...this.senders(ref, cluster)], old);
        continue;
      }
      if (old) this.noteMove(ref, cluster, old, next);
      const isResumed = old ? isCarried : isHeld;
      const sending = isResumed ? this.resuming(next, cluster) : this.sendingOf(old?.object ?? 'absent', next, cluster);
      if (sending) this.planSending(ref, cluster, next, sending);
    }
  }

  private planRemoval(ref: ObjectRef, cluster: string, policies: readonly string[], old?: DesiredObject): void {
    if (this.staysHeld(ref, cluster, policies) || whyProtected(this.after.cluster(cluster), ref)) return;
    const effect = effectOf(
      ref,
      this.isKept(ref, cluster, policies) || (old !== undefined && this.isLeft(old, cluster)),
    );
    this.planned.push({ ref, change: { cluster, action: 'remove', ...identityOf(ref), ...effect, ...usersOf(old) } });
  }

  /** A dependency stays along with a user that stays, and if it is data, unless its policy is deleted. */
  private isLeft(old: DesiredObject, cluster: string): boolean {
    const { object, policies, usages } = old;
    if (!isOnlyFollowed(old)) return false;
    if (usages.every(({ kept }) => kept)) return true;
    if (policies.some(({ name }) => this.after.policy(name).source === 'none')) return false;
    const manifest = this.contents.before.expected(object, cluster);
    return typeof manifest === 'string' ? holdsData(object) : isData({ ref: object, manifest }, this.after.profiles);
  }

  private planSending(ref: ObjectRef, cluster: string, desired: DesiredObject, sending: Sending): void {
    const { createOnly, policies } = desired;
    const why = whyProtected(this.after.cluster(cluster), ref);
    if (why !== undefined) return void this.warnings.add(`${describe(ref)} would not be delivered: ${why}.`);
    const { action, manifest, previous } = sending;
    const ignoreFields = policies.flatMap(({ applyOptions }) => applyOptions?.[IGNORE_FIELDS] ?? []);
    const delivery = { manifest, previous, createOnly, ignoreFields };
    this.planned.push({ ref, change: { cluster, action, ...identityOf(ref), ...usersOf(desired) }, delivery });
  }

  private noteMove(ref: ObjectRef, cluster: string, old: DesiredObject, next: DesiredObject): void {
    const [from = [], to = []] = [old, next].map(({ policies }) => policies.map(({ name }) => name).sort());
    if (!from.some((name) => to.includes(name))) this.moves.push({ cluster, ...identityOf(ref), from, to });
  }

  private desiredByCluster(caches: PlanCaches, ref: ObjectRef): Map<string, DesiredObject> {
    const desired = new Map<string, DesiredObject>();
    const object = caches.object(ref);
    for (const policy of caches.policiesFor(ref)) {
      if (policy.guards.suspended) continue;
      const { verdict, modulation } = policy.matchObject(ref, caches);
      if (verdict === 'unknown' && !isFrozen(caches, ref)) this.lacks.policies.add(policy);
      if (verdict !== 'yes' && !followsType(policy, ref)) continue;
      for (const cluster of caches.destinationsOf(policy)) {
        const follows = verdict === 'yes' ? verdict : caches.follows(policy, ref, cluster);
        if (follows === 'unknown' && !isFrozen(caches, ref)) this.lacks.policies.add(policy);
        if (follows !== 'yes' || typeof object === 'string') continue;
        const onCluster = obtain(desired, cluster, () => ({ object, policies: [], createOnly: false, usages: [] }));
        const references =
          verdict === 'yes' ? undefined : caches.references?.referencesIn(policy, ref.namespace, cluster);
        const usage = references?.used.get(ref.key);
        if (usage) onCluster.usages.push(usage);
        onCluster.policies.push(policy);
        onCluster.createOnly ||= Boolean(modulation.createOnly);
      }
    }
    return desired;
  }

  private keeps(name: string, ref: ObjectRef, cluster: string): boolean {
    const policy = this.before.policy(name);
    const verdict = isWanted(policy, ref, cluster, this.before);
    const frozen =
      policy.guards.suspended || verdict === 'broken' || (verdict === 'unknown' && isFrozen(this.before, ref));
    return frozen && this.isCarried(ref, cluster, name);
  }

  /** For what has been kept as it was, while the hub's object may have moved on. */
  private resuming(desired: DesiredObject, cluster: string): Sending | undefined {
    const { object, createOnly } = desired;
    const manifest = this.contents.after.expected(object, cluster);
    if (createOnly || typeof manifest === 'string') return this.sendingOf(this.before.object(object), desired, cluster);
    const carried = this.carried(object, cluster);
    const isCurrent = carried.some((each) => each.hash === stampedLike(manifest, each).hash);
    const [previous] = carried;
    return isCurrent
      ? undefined
      : { action: 'update', manifest: previous ? stampedLike(manifest, previous) : manifest, previous };
  }

  /** Whether a policy that has it there would be unable to tell whether it selects it, and so keep it. */
  private staysHeld(ref: ObjectRef, cluster: string, names: readonly string[]): boolean {
    const policies = names.map((name) => this.after.policy(name));
    const frozen = [...this.after.policiesFor(ref)].flatMap(({ unfrozen }) => unfrozen ?? []);
    if (frozen.some((each) => isWanted(each, ref, cluster, this.after) === 'yes')) return true;
    return policies.some((each) => each.guards.suspended || isWanted(each, ref, cluster, this.after) !== 'no');
  }

  /** An orphan rule that is already in a work still applies, so the policy before the edits counts too. */
  private isKept(ref: ObjectRef, cluster: string, names: readonly string[]): boolean {
    // A direct member keeps its workloads when its ManagedCluster is deleted.
    const record = this.before.cluster(cluster);
    if (typeof record !== 'string' && isDirect(record) && this.after.cluster(cluster) === 'absent') return true;
    return names.every((name) => [this.before, this.after].some((caches) => isKeptOn(caches, name, ref, cluster)));
  }

  private senders(ref: ObjectRef, cluster: string): string[] {
    return [...this.before.policiesFor(ref)]
      .filter((policy) => isWanted(policy, ref, cluster, this.before) === 'yes')
      .map(({ name }) => name);
  }

  private sendingOf(old: Fact<ObjectInfo>, desired: DesiredObject, cluster: string): Sending | undefined {
    const { object, createOnly } = desired;
    const templated = hasTemplates(object) || (typeof old !== 'string' && hasTemplates(old));
    if (templated) this.lacks.properties = true;
    this.noteConflicts(desired, cluster);
    if (old === object && !this.isCustomisedAnew(object, cluster)) return undefined;
    const next = this.contents.after.expected(object, cluster);
    const previous = typeof old === 'string' ? undefined : this.contents.before.expected(old, cluster);
    if (next === 'unmakeable') this.noteFailure(object, cluster, previous === 'unmakeable' && old === object);
    if (typeof next === 'string' || previous === 'unread') return undefined;
    if (previous === undefined || (previous === 'unmakeable' && !this.isCarried(object, cluster))) {
      return { action: 'add', manifest: next };
    }
    const present = typeof previous === 'string' ? this.carried(object, cluster)[0] : previous;
    if (present && present.hash === stampedLike(next, present).hash) return undefined;
    if (!createOnly) return { action: 'update', manifest: next, previous: present };
    this.warnings.add(`${describe(object)} is createOnly, so clusters that have it would not be updated.`);
    return undefined;
  }

  /** A failure that the edits do not cause is only a warning, unless it may hide what they would change. */
  private noteFailure(object: ObjectInfo, cluster: string, failsAlready: boolean): void {
    const rendering = this.contents.after.rendering(object, cluster);
    if (typeof rendering === 'string' || !('problem' in rendering)) return;
    const { state, mayPass, problem } = rendering;
    const messages = failsAlready && state === 'blocked' && !mayPass ? this.warnings : this.errors;
    messages.add(`${describe(object)} could not be customised for cluster ${cluster}. ${problem}`);
  }

  private isCustomisedAnew(object: ObjectInfo, cluster: string): boolean {
    const [was, will] = [this.before, this.after].map((caches) => {
      const inputs = inputsOf(caches, { object, cluster });
      if ('problem' in inputs) return inputs.state === 'unknown' ? undefined : inputs.problem;
      const { removals, properties, overrides } = inputs;
      return [removals.hash, properties, changesOf(overrides?.rules ?? []), overrides?.properties];
    });
    return will === undefined || !isDeepStrictEqual(was, will);
  }

  private noteConflicts({ object, policies }: DesiredObject, cluster: string): void {
    if (policies.length < 2 || !policies.some(({ strategies }) => strategies.overrides.length > 0)) return;
    for (const policy of policies) {
      const rendering = this.contents.after.rendering(object, cluster, policy);
      if (typeof rendering === 'string' || 'problem' in rendering || rendering.conflict === undefined) continue;
      this.warnings.add(`Policy ${policy.name} would have a conflict. ${rendering.conflict.message}`);
    }
  }

  private carried({ key }: ObjectRef, cluster: string): Manifest[] {
    return this.before.works.carriers(key, cluster).flatMap((work) => entryIn(work, key)?.manifest ?? []);
  }

  private isCarried(ref: ObjectRef, cluster: string, by?: string): boolean {
    this.lacks.works = true;
    return this.before.works.carriers(ref.key, cluster).some(({ binding }) => (by ?? binding) === binding);
  }
}

/** A policy keeps what it once delivered while it is suspended or faulty, or while the object's Envelopes are faulty. */
function isStuck(caches: PlanCaches, name: string): boolean {
  const policy = caches.policy(name);
  if (faultsOf(policy, caches.catalog).length > 0 || policy.guards.suspended) return true;
  return [...caches.envelopes.wrapped.faulty].some((key) => policy.matchType(refOfKey(key)) === 'yes');
}

/** The edits set its annotation to `none`, or delete it. */
function leavesStages(before: PlanCaches, after: PlanCaches, name: string): boolean {
  const next = after.policy(name);
  return isStaged(before, before.policy(name)) && !isStaged(after, next) && !next.guards.suspended;
}

/** No list can tell more about such an object. Its Envelopes must be mended. */
function isFrozen(caches: PlanCaches, ref: ObjectRef): boolean {
  return caches.envelopes.wrapped.faultOf(ref) !== undefined;
}

function isOnlyFollowed({ policies, usages }: DesiredObject): boolean {
  return usages.length === policies.length;
}

function usersOf(desired: DesiredObject | undefined): Pick<Change, 'dependencyOf'> {
  if (desired === undefined || !isOnlyFollowed(desired)) return {};
  return { dependencyOf: [...new Set(desired.usages.flatMap(({ users }) => users.map(describe)))].sort() };
}

function identityOf({ group, resource, namespace, name }: ObjectRef): Omit<ObjectRef, 'key'> {
  return { group, resource, namespace, name };
}

export function transformsAlike(before: PlanCaches, after: PlanCaches, type: GroupResource): boolean {
  return sameRemovals(before.transforms.removalsFor(type), after.transforms.removalsFor(type));
}
