import type { Hub } from '../../src/hub/hub.js';
import { messageOf } from '../../src/kube/errors.js';
import type { Registry } from '../registry/registry.js';
import { comparePositions, type ActorDetail, type ActorItem, type Position, type Question } from './reports.js';

/** Says what an answer lacks. */
export interface Completeness {
  partial: boolean;
  unreachable: { replica: string; reason: string }[];
}

export interface ReplicaList extends Completeness {
  items: { id: string; shards: number; actors: number | null; reachable: boolean }[];
  unownedShards: number[];
  /** Why the replica that answered is out of touch with the others, if it is. */
  registryError?: string;
}

export interface ActorList extends Completeness {
  items: ActorItem[];
  /** The last item's position, if more follow. */
  next?: Position;
}

/** Answers for every replica, by asking each. One that does not answer in time is named, and the rest still count. */
export class Inspector {
  constructor(
    private readonly registry: Registry,
    readonly hub: Hub,
    /** The shard of a sharded actor that should be running somewhere. */
    private readonly expectedShard: (kind: string, name: string) => number | undefined,
  ) {}

  async replicas(): Promise<ReplicaList> {
    const { roster, trouble } = this.registry;
    const { answers, ...completeness } = await this.ask<number>(roster.replicas, { type: 'count' });
    return {
      items: roster.replicas.map((id) => ({
        id,
        shards: roster.holders.filter((holder) => holder?.replica === id).length,
        actors: answers.get(id) ?? null,
        reachable: answers.has(id),
      })),
      unownedShards: roster.holders.flatMap((holder, shard) => (holder ? [] : [shard])),
      ...completeness,
      registryError: trouble,
    };
  }

  async actors(kind: string | undefined, limit: number, after: Position | undefined): Promise<ActorList> {
    const { replicas, holders } = this.registry.roster;
    const question = { type: 'list', kind, after, limit: limit + 1 } as const;
    const { answers, partial, unreachable } = await this.ask<ActorItem[]>(replicas, question);
    const found = [...answers.values()].flat().sort((a, b) => comparePositions(positionOf(a), positionOf(b)));
    const last = found.length > limit ? found[limit - 1] : undefined;
    const unowned = holders.includes(undefined);
    return { items: found.slice(0, limit), partial: partial || unowned, unreachable, next: last && positionOf(last) };
  }

  /** `replica` picks among the actors that every replica runs; it defaults to this one. */
  async actor(kind: string, name: string, replica?: string): Promise<(ActorDetail & Completeness) | undefined> {
    const shard = this.expectedShard(kind, name);
    const holder = shard === undefined ? undefined : this.registry.roster.holders[shard];
    const asked = shard === undefined ? (replica ?? this.registry.id) : holder?.replica;
    const question = { type: 'get', kind, name } as const;
    const { answers, unreachable } = await this.ask<ActorDetail | null>(asked === undefined ? [] : [asked], question);
    const [found] = answers.values();
    if (found) return { ...found, partial: false, unreachable };
    if (shard === undefined && !(unreachable.length > 0 && this.registry.roster.replicas.includes(asked ?? ''))) {
      return undefined;
    }
    return {
      kind,
      name,
      replica: asked ?? null,
      shard: shard ?? null,
      epoch: holder?.epoch ?? null,
      phase: unreachable.length > 0 ? 'unreachable' : holder ? 'moving' : 'unowned',
      inboxDepth: 0,
      restarts: 0,
      lastError: null,
      state: {},
      recent: [],
      partial: true,
      unreachable,
    };
  }

  private async ask<T>(
    replicas: readonly string[],
    question: Question,
  ): Promise<Completeness & { answers: Map<string, T> }> {
    const answers = new Map<string, T>();
    const unreachable: Completeness['unreachable'] = [];
    await Promise.all(
      replicas.map(async (replica) => {
        try {
          answers.set(replica, (await this.registry.call(replica, question)) as T);
        } catch (error) {
          unreachable.push({ replica, reason: messageOf(error) });
        }
      }),
    );
    return { answers, partial: unreachable.length > 0, unreachable };
  }
}

function positionOf({ kind, name, replica }: ActorItem): Position {
  return [kind, name, replica ?? ''];
}
