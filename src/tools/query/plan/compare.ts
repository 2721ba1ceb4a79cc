import { isDeepStrictEqual } from 'node:util';
import { describe, type ObjectRef } from '../../../api/identity.js';
import { MAX_REMOVALS } from '../../../api/marks.js';
import { hasTemplates, type ObjectInfo } from '../../../model/object-info.js';
import { matchDelivery, type CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { entryIn } from '../../../model/work/packing.js';
import { renderInputsFor, type Contents } from '../contents.js';
import { selectionOf } from '../progress.js';
import { effectOf, isKeptOn, type Removal } from '../removal.js';
import { transformsAlike, type PlanCaches } from './reach.js';

export interface Change extends Removal {
  readonly action: 'add' | 'update' | 'remove';
}

/** The hub before or after the edits. */
export interface Side {
  readonly caches: PlanCaches;
  readonly contents: Contents;
}

interface DesiredObject {
  readonly object: ObjectInfo;
  readonly createOnly: boolean;
}

/** One pass over what some policies deliver before and after. It is final only if it lacked nothing. */
export class Comparison {
  readonly changes: Change[] = [];
  readonly warnings = new Set<string>();
  /** What the edits would leave undeliverable. */
  readonly errors = new Set<string>();
  readonly lacks = { policies: new Set<CompiledPolicy>(), works: false, properties: false };

  constructor(
    private readonly before: Side,
    private readonly after: Side,
    names: readonly string[],
  ) {
    const refs = new Map<string, ObjectRef>();
    for (const name of names) {
      for (const { caches } of [before, after]) {
        for (const { object } of selectionOf(caches.policy(name), caches).entries.values())
          refs.set(object.key, object);
      }
      if (after.caches.policy(name).guards.suspended) {
        this.warnings.add(`Policy ${name} is suspended, so what it would change is left out.`);
      }
      if (!isStuck(before.caches.policy(name))) continue;
      this.lacks.works = true;
      const works = [...before.caches.works.clustersOf(name)].flatMap((cluster) =>
        before.caches.works.inMailbox(name, cluster),
      );
      for (const { ref } of works.flatMap(({ entries }) => entries)) refs.set(ref.key, ref);
    }
    const stuck = [...before.caches.policyIndex.names()].filter((name) => isStuck(before.caches.policy(name)));
    for (const ref of refs.values()) this.compare(ref, stuck);
    for (const name of this.changes.some(({ action }) => action === 'remove') ? names : []) {
      if (after.caches.policy(name).guards.limit === undefined) continue;
      this.warnings.add(`Policy ${name} has ${MAX_REMOVALS}; removals past that would wait for "bindery approve".`);
    }
  }

  private compare(ref: ObjectRef, stuck: readonly string[]): void {
    const [was, will] = [this.desiredByCluster(this.before.caches, ref), this.desiredByCluster(this.after.caches, ref)];
    const stranded = stuck.flatMap((name) => [...this.before.caches.works.clustersOf(name)]);
    for (const cluster of new Set([...was.keys(), ...will.keys(), ...stranded])) {
      const [old, next] = [was.get(cluster), will.get(cluster)];
      const holders = stuck.filter((name) => this.keeps(name, ref, cluster));
      let action: Change['action'] | undefined;
      if (next && !old && holders.length > 0 && this.isOutdated(next, cluster)) action = 'update';
      else if (next)
        action = this.actionFor(
          old?.object ?? (holders.length > 0 ? this.before.caches.object(ref) : 'absent'),
          next,
          cluster,
        );
      else if (old || holders.length > 0) action = this.staysHeld(ref, cluster, holders) ? undefined : 'remove';
      const { group, resource, namespace, name } = ref;
      const effect = action === 'remove' ? effectOf(ref, this.isKept(ref, cluster, holders)) : {};
      if (action) this.changes.push({ cluster, action, group, resource, namespace, name, ...effect });
    }
  }

  private desiredByCluster(caches: PlanCaches, ref: ObjectRef): Map<string, DesiredObject> {
    const desired = new Map<string, DesiredObject>();
    const object = caches.object(ref);
    for (const policy of caches.policiesFor(ref)) {
      if (policy.guards.suspended) continue;
      const { verdict, modulation } = policy.matchObject(ref, caches);
      if (verdict === 'unknown') this.lacks.policies.add(policy);
      if (verdict !== 'yes' || typeof object === 'string') continue;
      for (const cluster of caches.destinationsOf(policy)) {
        desired.set(cluster, {
          object,
          createOnly: Boolean(modulation.createOnly || desired.get(cluster)?.createOnly),
        });
      }
    }
    return desired;
  }

  private keeps(name: string, ref: ObjectRef, cluster: string): boolean {
    const { caches } = this.before;
    const policy = caches.policy(name);
    const frozen = policy.guards.suspended || matchDelivery(policy, ref, cluster, caches) === 'broken';
    return frozen && this.isCarried(ref, cluster, name);
  }

  /** For what has been kept as it was, while the hub's object may have moved on. */
  private isOutdated({ object, createOnly }: DesiredObject, cluster: string): boolean {
    const entries = this.before.caches.carriers(object.key, cluster).flatMap((work) => entryIn(work, object.key) ?? []);
    const expected = this.after.contents.expected(object, cluster);
    return (
      !createOnly && typeof expected !== 'string' && entries.every(({ manifest }) => manifest.hash !== expected.hash)
    );
  }

  /** Whether a policy that has it there would be unable to tell whether it selects it, and so keep it. */
  private staysHeld(ref: ObjectRef, cluster: string, holders: readonly string[]): boolean {
    const after = this.after.caches;
    const policies = [...holders, ...this.senders(ref, cluster)].map((name) => after.policy(name));
    return policies.some((policy) => policy.guards.suspended || matchDelivery(policy, ref, cluster, after) !== 'no');
  }

  /** An orphan rule that is already in a work still applies, so the policy before the edits counts too. */
  private isKept(ref: ObjectRef, cluster: string, holders: readonly string[]): boolean {
    return [...holders, ...this.senders(ref, cluster)].every((name) =>
      [this.before, this.after].some(({ caches }) => isKeptOn(caches, name, ref, cluster)),
    );
  }

  private senders(ref: ObjectRef, cluster: string): string[] {
    const { caches } = this.before;
    return [...caches.policiesFor(ref)]
      .filter((policy) => matchDelivery(policy, ref, cluster, caches) === 'yes')
      .map(({ name }) => name);
  }

  private actionFor(
    old: ObjectInfo | string,
    { object, createOnly }: DesiredObject,
    cluster: string,
  ): 'add' | 'update' | undefined {
    const { before, after } = this;
    const templated = hasTemplates(object) || (typeof old !== 'string' && hasTemplates(old));
    if (templated) this.lacks.properties = true;
    if (old === object && !this.isCustomisedAnew(object, cluster)) return undefined;
    const plain = !templated && after.caches.transforms.removalsFor(object).obstacle === undefined;
    if (typeof old === 'string' && plain) return 'add';
    const next = after.contents.expected(object, cluster);
    const previous = typeof old === 'string' ? undefined : before.contents.expected(old, cluster);
    if (next === 'unmakeable') {
      const cause =
        after.caches.transforms.removalsFor(object).obstacle ?? "Mend its templates or the cluster's properties.";
      const messages = previous === 'unmakeable' && old === object ? this.warnings : this.errors;
      messages.add(`${describe(object)} could not be customised for cluster ${cluster}. ${cause}`);
    }
    if (typeof next === 'string' || previous === 'unread') return undefined;
    if (previous === undefined || (previous === 'unmakeable' && !this.isCarried(object, cluster))) return 'add';
    if (typeof previous !== 'string' && previous.hash === next.hash) return undefined;
    if (!createOnly) return 'update';
    this.warnings.add(`${describe(object)} is createOnly, so clusters that have it would not be updated.`);
    return undefined;
  }

  private isCustomisedAnew(object: ObjectInfo, cluster: string): boolean {
    if (!transformsAlike(this.before.caches, this.after.caches, object)) return true;
    if (!hasTemplates(object)) return false;
    const [was, will] = [this.before, this.after].map(
      ({ caches }) => renderInputsFor(caches, object, cluster)?.properties,
    );
    return !isDeepStrictEqual(was, will);
  }

  private isCarried(ref: ObjectRef, cluster: string, by?: string): boolean {
    this.lacks.works = true;
    return this.before.caches.carriers(ref.key, cluster).some(({ binding }) => (by ?? binding) === binding);
  }
}

/** A faulty or suspended policy keeps what it once delivered, and mending or resuming it lets that go. */
function isStuck({ problems, guards }: CompiledPolicy): boolean {
  return problems.length > 0 || guards.suspended;
}
