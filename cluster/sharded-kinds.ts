import { MemberActor } from '../actors/member.js';
import { PolicyPair } from '../actors/policy-pair.js';
import type { Stage } from '../actors/stage.js';
import { TransformActor } from '../actors/transform.js';
import { workplaceFor } from '../actors/workplace.js';
import type { Hub } from '../src/hub/hub.js';
import type { Router } from '../src/hub/router.js';
import { needsActor } from '../src/member/cluster-record.js';
import type { ShardedKind } from './placement.js';

export interface Surroundings {
  readonly stage: Stage;
  readonly hub: Hub;
  readonly router: Router;
}

/** A name has these actors for as long as it has a policy, a Binding or a work. */
export function policyKind({ stage, hub, router }: Surroundings): ShardedKind<PolicyPair> {
  const { policies, bindings, works, claims, resolves, transports } = hub;
  const isWritten = (name: string): boolean => bindings.items.has(name) || works.clustersOf(name).size > 0;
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
    exists: (name) => hub.transforms.items.has(name),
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
