import { Policy } from '../src/controllers/policy/controller.js';
import { noPolicyNews, type PolicyNews } from '../src/controllers/policy/messages.js';
import { ScopeNotice } from '../src/controllers/policy/scope-notice.js';
import { Transport } from '../src/controllers/transport/controller.js';
import { noTransportNews, type TransportNews } from '../src/controllers/transport/messages.js';
import type { Workplace } from '../src/hub/workplace.js';
import type { Behaviour, Post } from '../src/runtime/behaviour.js';
import { Actor, type AnyActor } from './actor.js';
import type { ActorSystem } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** A policy actor and its transport actor. They share a replica, so that a decision needs no trip to the Binding. */
export class PolicyPair {
  readonly policy: Actor<PolicyNews>;
  readonly transport: Actor<TransportNews> | undefined;

  constructor(system: ActorSystem, name: string, workplace: WorkplaceFor, transports: boolean) {
    this.policy = new Actor<PolicyNews>(system, {
      kind: 'policy',
      name,
      noNews: noPolicyNews,
      create: (io) => policyAt(workplace(io, this.policy.restarts), (write) => this.transport?.post(write)),
      isChange: ({ policy, leave = false, touches, namespaces, clusters, binding }) =>
        policy ||
        leave ||
        touches.size + namespaces.size + clusters.size > 0 ||
        binding?.before?.generation !== binding?.after?.generation,
    });
    if (!transports) return;
    this.transport = new Actor<TransportNews>(system, {
      kind: 'transport',
      name,
      noNews: noTransportNews,
      create: (io) => new Transport(workplace(io, this.transport?.restarts), this.policy.post),
      isChange: ({ works, decision, switched, transformed, properties }) =>
        works.size > 0 || (decision ?? switched ?? transformed ?? properties) !== undefined,
    });
  }

  actors(): AnyActor[] {
    return this.transport ? [this.policy, this.transport] : [this.policy];
  }
}

function policyAt(at: Workplace, toTransport: Post<TransportNews>): Behaviour<PolicyNews> {
  const policy = new Policy(at, toTransport);
  const notice = new ScopeNotice(at);
  return {
    receive: (news) => policy.receive(news),
    reconcile: () => {
      policy.reconcile();
      notice.reconcile();
    },
    inspect: () => policy.inspect(),
  };
}
