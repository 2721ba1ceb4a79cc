import type { Actor } from '../actors/actor.js';
import { MemberActor } from '../actors/member.js';
import { PolicyPair } from '../actors/policy-pair.js';
import { ResourceActor, spawnCollector } from '../actors/resources.js';
import type { Stage } from '../actors/system.js';
import { TransformActor } from '../actors/transform.js';
import { workplaceFor, type WorkplaceFor } from '../actors/workplace.js';
import type { Hub } from '../src/cache/caches.js';
import type { Router } from '../actors/router.js';
import { needsActor } from '../src/model/cluster-record.js';
import { roleOf } from '../src/features/resources/role.js';
import type { Site } from '../src/features/resources/resource-caches.js';
import type { ActorGroup, ShardedKind } from '../actors/supervisor.js';

export interface Surroundings {
  readonly stage: Stage;
  readonly hub: Hub;
  readonly router: Router;
}

/** A name's one actor. */
export interface Solo<News> extends ActorGroup {
  readonly actor: Actor<News>;
}

export function solo<News>(
  { stage, hub, router }: Surroundings,
  spawn: (stage: Stage, name: string, workplace: WorkplaceFor) => Actor<News>,
): ShardedKind<Solo<News>>['spawn'] {
  return (name, tenure) => {
    const actor = spawn(stage, name, workplaceFor(hub, router, name, tenure));
    return { actor, actors: () => [actor] };
  };
}

/** A name has these actors for as long as it has a policy, a Binding or a work. */
export function policyKind({ stage, hub, router }: Surroundings): ShardedKind<PolicyPair> {
  const { policies, bindings, works, claims, resolves, transports } = hub;
  const isWritten = (name: string): boolean =>
    bindings.items.has(name) || (transports && works.clustersOf(name).size > 0);
  return {
    actorKinds: transports ? ['policy', 'transport'] : ['policy'],
    names: () => [...claims.names(), ...works.bindings()],
    exists: (name) => (resolves || transports) && (policies.items.has(name) || isWritten(name)),
    spawn: (name, tenure, late) => {
      const workplace = workplaceFor(hub, router, name, late && isWritten(name) ? hub.doubting(tenure) : tenure);
      return new PolicyPair(stage, name, workplace, transports);
    },
  };
}

export function transformKind({ stage, hub, router }: Surroundings): ShardedKind<TransformActor> {
  return {
    actorKinds: ['transform'],
    names: () => hub.transforms.items.keys(),
    exists: (name) => hub.transports && hub.transforms.items.has(name),
    spawn: (name, tenure) => new TransformActor(stage, name, workplaceFor(hub, router, name, tenure)),
  };
}

export function memberKind({ stage, hub, router }: Surroundings): ShardedKind<MemberActor> {
  const on = hub.settings.controllers.includes('member');
  return {
    actorKinds: ['member'],
    names: () => [...hub.clusters.items.values()].map(({ name }) => name),
    exists: (name) => {
      const cluster = hub.cluster(name);
      return on && typeof cluster !== 'string' && needsActor(cluster);
    },
    spawn: (name, tenure) => new MemberActor(stage, name, workplaceFor(hub, router, name, tenure)),
  };
}

/** The name is the ManagedResource's `namespace/name`. */
export function resourceKind({ stage, hub, router }: Surroundings, site: Site): ShardedKind<ResourceActor> {
  return {
    actorKinds: ['resource'],
    names: () => site.keys(),
    exists: (name) => roleOf(site.settings.class, site.get(name)) !== 'none',
    spawn: (name, tenure) => new ResourceActor(stage, name, workplaceFor(hub, router, name, tenure), site),
  };
}

export function collectorKind({ stage, hub, router }: Surroundings, site: Site): ShardedKind<ActorGroup> {
  const names = site.settings.garbageCollector ? ['garbage'] : [];
  return {
    actorKinds: ['collector'],
    names: () => names,
    exists: (name) => names.includes(name),
    spawn: (name, tenure) => {
      const collector = spawnCollector(stage, name, workplaceFor(hub, router, name, tenure), site);
      return { actors: () => [collector] };
    },
  };
}
