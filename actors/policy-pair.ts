import { Policy } from '../src/binding/policy.js';
import { noPolicyNews, type PolicyNews } from '../src/binding/policy-news.js';
import { Transport } from '../src/delivery/transport.js';
import { noTransportNews, type TransportNews } from '../src/delivery/transport-news.js';
import { Actor, type AnyActor } from './actor.js';
import type { Stage } from './stage.js';
import type { WorkplaceFor } from './workplace.js';

/** A policy actor and its transport actor. They share a replica, so that a decision needs no trip to the Binding. */
export class PolicyPair {
  readonly policy: Actor<PolicyNews>;
  readonly transport: Actor<TransportNews> | undefined;

  constructor(stage: Stage, name: string, workplace: WorkplaceFor, transports: boolean) {
    this.policy = new Actor<PolicyNews>(stage, {
      kind: 'policy',
      name,
      noNews: noPolicyNews,
      create: (io) => new Policy(workplace(io, this.policy.restarts), (write) => this.transport?.post(write)),
    });
    if (!transports) return;
    this.transport = new Actor<TransportNews>(stage, {
      kind: 'transport',
      name,
      noNews: noTransportNews,
      create: (io) => new Transport(workplace(io, this.transport?.restarts), this.policy.post),
    });
  }

  actors(): AnyActor[] {
    return this.transport ? [this.policy, this.transport] : [this.policy];
  }
}
