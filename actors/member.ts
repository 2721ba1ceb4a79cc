import { Member, type MemberNews } from '../src/controllers/member/controller.js';
import { Actor, type AnyActor } from './actor.js';
import type { ActorSystem } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The one actor of a direct member. */
export class MemberActor {
  readonly member: Actor<MemberNews>;

  constructor(system: ActorSystem, name: string, workplace: WorkplaceFor) {
    this.member = new Actor<MemberNews>(system, {
      kind: 'member',
      name,
      noNews: () => ({ works: new Set(), reports: new Set(), cluster: false }),
      create: (io, post) => new Member(workplace(io), post),
    });
  }

  actors(): AnyActor[] {
    return [this.member];
  }
}
