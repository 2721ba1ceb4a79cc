import type { AnyActor } from '../../actors/actor.js';
import type { ActorDetail, ActorItem } from '../console/wire.js';
import { paged, type ObjectPage } from './object-page.js';

/** An actor's place in a listing. */
export type Position = readonly [kind: string, name: string, replica: string];

/** Calls between replicas. Mixed versions exchange them during an upgrade, so they only ever gain fields. */
export type Question =
  | { type: 'count' }
  | { type: 'list'; kind?: string; after?: Position; limit: number }
  | { type: 'get'; kind: string; name: string; page?: ObjectPage };

export interface Running {
  readonly actor: AnyActor;
  readonly shard?: number;
  readonly epoch?: number;
}

export function comparePositions(a: Position, b: Position): number {
  const index = a.findIndex((part, at) => part !== b[at]);
  return index < 0 ? 0 : (a[index] ?? '') < (b[index] ?? '') ? -1 : 1;
}

/** One replica's answer about its own actors. */
export function answer(question: Question, replica: string, running: readonly Running[]): unknown {
  const positionOf = ({ actor }: Running): Position => [actor.kind, actor.name, replica];
  switch (question.type) {
    case 'count':
      return running.length;
    case 'list': {
      const { kind, after, limit } = question;
      return running
        .filter((each) => (kind ?? each.actor.kind) === each.actor.kind)
        .filter((each) => after === undefined || comparePositions(positionOf(each), after) > 0)
        .sort((a, b) => comparePositions(positionOf(a), positionOf(b)))
        .slice(0, limit)
        .map((each) => itemOf(each, replica));
    }
    case 'get': {
      const found = running.find(({ actor }) => actor.kind === question.kind && actor.name === question.name);
      if (found === undefined) return null;
      const { actor } = found;
      return {
        ...itemOf(found, replica),
        ...paged(actor.inspect().state, question.page),
        recent: [...actor.journal.recent],
      } satisfies ActorDetail;
    }
    default:
      throw new Error('it runs a version that does not know this call');
  }
}

function itemOf({ actor, shard, epoch }: Running, replica: string): ActorItem {
  return {
    kind: actor.kind,
    name: actor.name,
    replica,
    shard: shard ?? null,
    epoch: epoch ?? null,
    phase: actor.inspect().phase,
    inboxDepth: actor.inboxDepth,
    restarts: actor.restarts,
    lastError: actor.journal.lastError ?? null,
  };
}
