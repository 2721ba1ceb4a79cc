import { Policy } from '../src/binding/policy.js';
import { noPolicyNews, type PolicyNews } from '../src/binding/policy-news.js';
import { Transport } from '../src/delivery/transport.js';
import { noTransportNews, type TransportNews } from '../src/delivery/transport-news.js';
import type { Hub } from '../src/hub/hub.js';
import type { Router } from '../src/hub/router.js';
import type { Workplace } from '../src/hub/workplace.js';
import type { Io, Tenure } from '../src/runtime/behaviour.js';
import { Actor, type AnyActor } from './actor.js';
import type { Stage } from './stage.js';

/** A policy actor and its transport actor. They share a replica, so that a decision needs no trip to the Binding. */
export class PolicyPair {
  readonly policy: Actor<PolicyNews>;
  readonly transport: Actor<TransportNews> | undefined;

  constructor(stage: Stage, hub: Hub, router: Router, name: string, tenure: Tenure) {
    const workplace = (io: Io, restarts = 0): Workplace => ({
      name,
      hub,
      guard: router.guard,
      io,
      tenure: restarts > 0 ? hub.doubting(tenure) : tenure,
      onNextChange: (wake) => router.onNextChange(wake),
    });
    this.policy = new Actor<PolicyNews>(stage, {
      kind: 'policy',
      name,
      noNews: noPolicyNews,
      create: (io) => new Policy(workplace(io, this.policy.restarts), (write) => this.transport?.post(write)),
    });
    if (!hub.transports) return;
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
