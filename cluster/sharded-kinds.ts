import type { Actor } from '../actors/actor.js';
import { MemberActor } from '../actors/member.js';
import { PolicyPair } from '../actors/policy-pair.js';
import { ResourceActor, spawnCollector } from '../actors/resources.js';
import type { Router } from '../actors/router.js';
import type { ActorGroup, ShardedKind } from '../actors/supervisor.js';
import type { ActorSystem } from '../actors/system.js';
import { TransformActor } from '../actors/transform.js';
import { workplaceFor, type WorkplaceFor } from '../actors/workplace.js';
import type { Hub } from '../src/cache/caches.js';
import type { ResourceCaches } from '../src/features/resources/resource-caches.js';
import { roleOf } from '../src/features/resources/role.js';
import { needsActor } from '../src/model/cluster-record.js';

export interface Surroundings {
  readonly system: ActorSystem;
  readonly hub: Hub;
  readonly router: Router;
}

/** A name's one actor. */
export interface Solo<News> extends ActorGroup {
  readonly actor: Actor<News>;
}

export function solo<News>(
  { system, hub, router }: Surroundings,
  spawn: (system: ActorSystem, name: string, workplace: WorkplaceFor) => Actor<News>,
): ShardedKind<Solo<News>>['spawn'] {
  return (name, lease) => {
    const actor = spawn(system, name, workplaceFor(hub, router, name, lease));
    return { actor, actors: () => [actor] };
  };
}

/** A name has these actors for as long as it has a policy, a Binding or a work. */
export function policyKind({ system, hub, router }: Surroundings): ShardedKind<PolicyPair> {
  const { policies, bindings, works, policyIndex, resolves, transports } = hub;
  const isWritten = (name: string): boolean =>
    bindings.items.has(name) || (transports && works.clustersOf(name).size > 0);
  return {
    actorKinds: transports ? ['policy', 'transport'] : ['policy'],
    names: () => [...policyIndex.names(), ...works.bindings()],
    exists: (name) => (resolves || transports) && (policies.items.has(name) || isWritten(name)),
    spawn: (name, lease, late) => {
      const workplace = workplaceFor(hub, router, name, late && isWritten(name) ? hub.doubting(lease) : lease);
      return new PolicyPair(system, name, workplace, transports);
    },
  };
}

export function transformKind({ system, hub, router }: Surroundings): ShardedKind<TransformActor> {
  return {
    actorKinds: ['transform'],
    names: () => hub.transforms.items.keys(),
    exists: (name) => hub.transports && hub.transforms.items.has(name),
    spawn: (name, lease) => new TransformActor(system, name, workplaceFor(hub, router, name, lease)),
  };
}

export function memberKind({ system, hub, router }: Surroundings): ShardedKind<MemberActor> {
  const on = hub.settings.controllers.includes('member');
  return {
    actorKinds: ['member'],
    names: () => [...hub.clusters.items.values()].map(({ name }) => name),
    exists: (name) => {
      const cluster = hub.cluster(name);
      return on && typeof cluster !== 'string' && needsActor(cluster);
    },
    spawn: (name, lease) => new MemberActor(system, name, workplaceFor(hub, router, name, lease)),
  };
}

/** The name is the ManagedResource's `namespace/name`. */
export function resourceKind({ system, hub, router }: Surroundings, site: ResourceCaches): ShardedKind<ResourceActor> {
  return {
    actorKinds: ['resource'],
    names: () => site.keys(),
    exists: (name) => roleOf(site.settings.class, site.get(name)) !== 'none',
    spawn: (name, lease) => new ResourceActor(system, name, workplaceFor(hub, router, name, lease), site),
  };
}

export function collectorKind({ system, hub, router }: Surroundings, site: ResourceCaches): ShardedKind<ActorGroup> {
  const names = site.settings.garbageCollector ? ['garbage'] : [];
  return {
    actorKinds: ['collector'],
    names: () => names,
    exists: (name) => names.includes(name),
    spawn: (name, lease) => {
      const collector = spawnCollector(system, name, workplaceFor(hub, router, name, lease), site);
      return { actors: () => [collector] };
    },
  };
}
