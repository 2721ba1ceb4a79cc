import { Member, type MemberNews } from '../src/controllers/member/controller.js';
import { Actor, type AnyActor } from './actor.js';
import type { Stage } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The one actor of a direct member. */
export class MemberActor {
  readonly member: Actor<MemberNews>;

  constructor(stage: Stage, name: string, workplace: WorkplaceFor) {
    this.member = new Actor<MemberNews>(stage, {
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
