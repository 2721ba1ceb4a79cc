import pLimit from 'p-limit';
import { isPossibleName } from '../../src/api/identity.js';
import { messageOf } from '../../src/kube/errors.js';
import type { Catalog } from '../../src/model/catalog.js';
import { explain, type Query } from '../../src/tools/query/explain/explain.js';
import { resolveType } from '../../src/tools/query/explain/resolve-type.js';
import type { QuerySource } from '../../src/tools/query/feature.js';
import { quote } from '../../src/util/text.js';
import type { ActorDetail, ActorItem, Completeness, Explained, ReplicaList } from '../console/wire.js';
import type { Holder, Registry } from '../sharding/registry.js';
import { Grid } from './grid.js';
import { Refusal } from './refusal.js';
import { comparePositions, type ObjectPage, type Position, type Question } from './reports.js';

const MOST_WAITING = 8;

export interface ActorList extends Completeness {
  items: ActorItem[];
  /** The last item's position, if more follow. */
  next?: Position;
}

type ActorAnswer = ActorDetail & Completeness;
/** By replica. */
type Answers<T> = Completeness & { answers: Map<string, T> };

/** Answers for every replica, by asking each. One that does not answer in time is named, and the rest still count. */
export class Inspector {
  readonly grid: Grid;
  private readonly explanations = pLimit(1);

  constructor(
    private readonly registry: Registry,
    readonly source: QuerySource,
    /** The shard of a sharded actor that should be running somewhere. */
    private readonly expectedShard: (kind: string, name: string) => number | undefined,
  ) {
    this.grid = new Grid(source.caches, source.settings.wdsName);
  }

  /** One object at a time, since each costs reads of the hub and a pass over every policy. */
  async explain(parameters: URLSearchParams): Promise<Explained> {
    const query = queryOf(parameters, this.source.caches.catalog);
    if (this.explanations.pendingCount >= MOST_WAITING) {
      throw new Refusal(429, 'Too many explanations are waiting. Ask again shortly.', { 'retry-after': '1' });
    }
    try {
      return await this.explanations(() => explain(this.source, query));
    } catch (error) {
      throw new Refusal(502, `Cannot explain ${quote(query.name)}: ${messageOf(error)}`);
    }
  }

  async replicas(): Promise<ReplicaList> {
    const { roster, trouble } = this.registry;
    const { answers, ...completeness } = await this.ask<number>(roster.replicas, { type: 'count' });
    const items = roster.replicas.map((id) => {
      const ownedShards = shardsOf(roster.holders, id);
      const actors = answers.get(id) ?? null;
      return { id, shards: ownedShards.length, ownedShards, actors, reachable: answers.has(id) };
    });
    const unownedShards = shardsOf(roster.holders, undefined);
    return { items, unownedShards, answeredBy: this.registry.id, ...completeness, registryError: trouble };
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
  async actor(kind: string, name: string, replica?: string, page?: ObjectPage): Promise<ActorAnswer | undefined> {
    const shard = this.expectedShard(kind, name);
    const holder = shard === undefined ? undefined : this.registry.roster.holders[shard];
    const asked = shard === undefined ? (replica ?? this.registry.id) : holder?.replica;
    const question = { type: 'get', kind, name, page } as const;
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

  private async ask<T>(replicas: readonly string[], question: Question): Promise<Answers<T>> {
    const answers = new Map<string, T>();
    const unreachable: Completeness['unreachable'] = [];
    const askOne = async (replica: string): Promise<void> => {
      try {
        answers.set(replica, (await this.registry.call(replica, question)) as T);
      } catch (error) {
        unreachable.push({ replica, reason: messageOf(error) });
      }
    };
    await Promise.all(replicas.map(askOne));
    return { answers, partial: unreachable.length > 0, unreachable };
  }
}

function shardsOf(holders: readonly (Holder | undefined)[], replica: string | undefined): number[] {
  return holders.flatMap((holder, shard) => (holder?.replica === replica ? [shard] : []));
}

function positionOf({ kind, name, replica }: ActorItem): Position {
  return [kind, name, replica ?? ''];
}

function queryOf(parameters: URLSearchParams, catalog: Catalog): Query {
  const [type, name] = [parameters.get('type'), parameters.get('name')];
  if (!type || !name) throw new Refusal(400, 'Give the type and the name of an object.');
  const namespace = parameters.get('namespace') || 'default';
  const impossible = [name, namespace].find((each) => !isPossibleName(each));
  if (impossible !== undefined) throw new Refusal(400, `No object or namespace can be named ${quote(impossible)}.`);
  const cluster = parameters.get('cluster') || undefined;
  try {
    return { type: resolveType(catalog, type), namespace, name, cluster };
  } catch (error) {
    throw new Refusal(400, messageOf(error));
  }
}
