import { isDeepStrictEqual } from 'node:util';
import { describe, type ObjectRef } from '../../../api/identity.js';
import { MAX_REMOVALS } from '../../../api/marks.js';
import type { Hub } from '../../../hub/hub.js';
import { hasTemplates, type ObjectInfo } from '../../../model/object-info.js';
import { matchDelivery, type CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { entryIn } from '../../../model/work/packing.js';
import type { Contents } from '../contents.js';
import { fateOf, isKeptOn, type Fate } from '../fate.js';
import { selectionOf } from '../progress.js';
import { transformsAlike } from './reach.js';

export interface Change extends Fate {
  readonly cluster: string;
  readonly action: 'add' | 'update' | 'remove';
  readonly group: string;
  readonly resource: string;
  readonly namespace: string;
  readonly name: string;
}

/** The hub before or after the edits. */
export interface Side {
  readonly hub: Hub;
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
  readonly lacks = { policyIndex: new Set<CompiledPolicy>(), works: false, properties: false };

  constructor(
    private readonly before: Side,
    private readonly after: Side,
    names: readonly string[],
  ) {
    const refs = new Map<string, ObjectRef>();
    for (const name of names) {
      for (const { hub } of [before, after]) {
        for (const { object } of selectionOf(hub.policy(name), hub).entries.values()) refs.set(object.key, object);
      }
      if (after.hub.policy(name).guards.suspended) {
        this.warnings.add(`Policy ${name} is suspended, so what it would change is left out.`);
      }
      if (!isStuck(before.hub.policy(name))) continue;
      this.lacks.works = true;
      const works = [...before.hub.works.clustersOf(name)].flatMap((cluster) =>
        before.hub.works.inMailbox(name, cluster),
      );
      for (const { ref } of works.flatMap(({ entries }) => entries)) refs.set(ref.key, ref);
    }
    const faulty = [...before.hub.policyIndex.names()].filter((name) => isStuck(before.hub.policy(name)));
    for (const ref of refs.values()) this.compare(ref, faulty);
    for (const name of this.changes.some(({ action }) => action === 'remove') ? names : []) {
      if (after.hub.policy(name).guards.limit === undefined) continue;
      this.warnings.add(`Policy ${name} has ${MAX_REMOVALS}; removals past that would wait for "bindery approve".`);
    }
  }

  private compare(ref: ObjectRef, faulty: readonly string[]): void {
    const [was, will] = [this.wishes(this.before.hub, ref), this.wishes(this.after.hub, ref)];
    const stranded = faulty.flatMap((name) => [...this.before.hub.works.clustersOf(name)]);
    for (const cluster of new Set([...was.keys(), ...will.keys(), ...stranded])) {
      const [old, next] = [was.get(cluster), will.get(cluster)];
      const keepers = faulty.filter((name) => this.keeps(name, ref, cluster));
      let action: Change['action'] | undefined;
      if (next && !old && keepers.length > 0 && this.isOutdated(next, cluster)) action = 'update';
      else if (next)
        action = this.arrival(
          old?.object ?? (keepers.length > 0 ? this.before.hub.object(ref) : 'absent'),
          next,
          cluster,
        );
      else if (old || keepers.length > 0) action = this.staysHeld(ref, cluster, keepers) ? undefined : 'remove';
      const { group, resource, namespace, name } = ref;
      const fate = action === 'remove' ? fateOf(ref, this.isKept(ref, cluster, keepers)) : {};
      if (action) this.changes.push({ cluster, action, group, resource, namespace, name, ...fate });
    }
  }

  /** By cluster, over every policy. */
  private wishes(hub: Hub, ref: ObjectRef): Map<string, DesiredObject> {
    const wishes = new Map<string, DesiredObject>();
    const object = hub.object(ref);
    for (const policy of hub.policiesFor(ref)) {
      if (policy.guards.suspended) continue;
      const { verdict, modulation } = policy.matchObject(ref, hub);
      if (verdict === 'unknown') this.lacks.policyIndex.add(policy);
      if (verdict !== 'yes' || typeof object === 'string') continue;
      for (const cluster of hub.destinationsOf(policy)) {
        wishes.set(cluster, { object, createOnly: Boolean(modulation.createOnly || wishes.get(cluster)?.createOnly) });
      }
    }
    return wishes;
  }

  private keeps(name: string, ref: ObjectRef, cluster: string): boolean {
    const { hub } = this.before;
    const policy = hub.policy(name);
    const frozen = policy.guards.suspended || matchDelivery(policy, ref, cluster, hub) === 'broken';
    return frozen && this.isCarried(ref, cluster, name);
  }

  /** For what has been kept as it was, while the hub's object may have moved on. */
  private isOutdated({ object, createOnly }: DesiredObject, cluster: string): boolean {
    const entries = this.before.hub.carriers(object.key, cluster).flatMap((work) => entryIn(work, object.key) ?? []);
    const expected = this.after.contents.expected(object, cluster);
    return (
      !createOnly && typeof expected !== 'string' && entries.every(({ manifest }) => manifest.hash !== expected.hash)
    );
  }

  /** Whether a policy that has it there would be unable to judge it, and so keep it. */
  private staysHeld(ref: ObjectRef, cluster: string, keepers: readonly string[]): boolean {
    const after = this.after.hub;
    const policyIndex = [...keepers, ...this.senders(ref, cluster)].map((name) => after.policy(name));
    return policyIndex.some((policy) => policy.guards.suspended || matchDelivery(policy, ref, cluster, after) !== 'no');
  }

  /** A rule that the works have already goes with the object, so what held before the edits counts too. */
  private isKept(ref: ObjectRef, cluster: string, keepers: readonly string[]): boolean {
    return [...keepers, ...this.senders(ref, cluster)].every((name) =>
      [this.before, this.after].some(({ hub }) => isKeptOn(hub, name, ref, cluster)),
    );
  }

  private senders(ref: ObjectRef, cluster: string): string[] {
    const { hub } = this.before;
    return [...hub.policiesFor(ref)]
      .filter((policy) => matchDelivery(policy, ref, cluster, hub) === 'yes')
      .map(({ name }) => name);
  }

  private arrival(
    old: ObjectInfo | string,
    { object, createOnly }: DesiredObject,
    cluster: string,
  ): 'add' | 'update' | undefined {
    const { before, after } = this;
    const templated = hasTemplates(object) || (typeof old !== 'string' && hasTemplates(old));
    if (templated) this.lacks.properties = true;
    if (old === object && !this.isCustomisedAnew(object, cluster)) return undefined;
    const plain = !templated && after.hub.transforms.removalsFor(object).obstacle === undefined;
    if (typeof old === 'string' && plain) return 'add';
    const next = after.contents.expected(object, cluster);
    const previous = typeof old === 'string' ? undefined : before.contents.expected(old, cluster);
    if (next === 'unmakeable') {
      const cause =
        after.hub.transforms.removalsFor(object).obstacle ?? "Mend its templates or the cluster's properties.";
      const findings = previous === 'unmakeable' && old === object ? this.warnings : this.errors;
      findings.add(`${describe(object)} could not be customised for cluster ${cluster}. ${cause}`);
    }
    if (typeof next === 'string' || previous === 'unread') return undefined;
    if (previous === undefined || (previous === 'unmakeable' && !this.isCarried(object, cluster))) return 'add';
    if (typeof previous !== 'string' && previous.hash === next.hash) return undefined;
    if (!createOnly) return 'update';
    this.warnings.add(`${describe(object)} is createOnly, so clusters that have it would not be updated.`);
    return undefined;
  }

  private isCustomisedAnew(object: ObjectInfo, cluster: string): boolean {
    if (!transformsAlike(this.before.hub, this.after.hub, object)) return true;
    if (!hasTemplates(object)) return false;
    const [was, will] = [this.before, this.after].map(({ hub }) => {
      const info = hub.cluster(cluster);
      return typeof info === 'string' || !hub.properties.synced ? undefined : hub.properties.of(info);
    });
    return !isDeepStrictEqual(was, will);
  }

  private isCarried(ref: ObjectRef, cluster: string, by?: string): boolean {
    this.lacks.works = true;
    return this.before.hub.carriers(ref.key, cluster).some(({ binding }) => (by ?? binding) === binding);
  }
}

/** A faulty or suspended policy keeps what it once delivered, and mending or resuming it lets that go. */
function isStuck({ problems, guards }: CompiledPolicy): boolean {
  return problems.length > 0 || guards.suspended;
}
