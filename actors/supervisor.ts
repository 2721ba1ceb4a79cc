import { shardOf } from '../cluster/sharding/registry.js';
import type { ShardLease } from '../src/runtime/behaviour.js';
import type { AnyActor } from './actor.js';

/** The actors that run for one name, on one replica. */
export interface ActorGroup {
  actors(): AnyActor[];
}

/** A kind of thing that has actors which write, and so needs one owner at a time. */
export interface ShardedKind<Group extends ActorGroup> {
  /** The first is hashed with the name to give the shard. The rest share it. */
  readonly actorKinds: readonly [string, ...string[]];
  names(): Iterable<string>;
  exists(name: string): boolean;
  /** `late` if the name came after its shard did, so that the tenure's start says nothing of who wrote for it last. */
  spawn(name: string, lease: ShardLease, late: boolean): Group;
}

/** Runs one kind's actors for exactly those names that exist and fall in a shard which this replica holds. */
export class ActorSupervisor<Group extends ActorGroup> {
  private readonly groups = new Map<string, { group: Group; shard: number }>();

  constructor(
    readonly kind: ShardedKind<Group>,
    private readonly leases: ReadonlyMap<number, ShardLease>,
  ) {}

  get(name: string): Group | undefined {
    return this.groups.get(name)?.group;
  }

  shardOf(name: string): number {
    return shardOf(this.kind.actorKinds[0], name);
  }

  *running(): Generator<{ actor: AnyActor; shard: number }> {
    for (const { group, shard } of this.groups.values()) for (const actor of group.actors()) yield { actor, shard };
  }

  /** Call when a name may have come or gone. */
  place(name: string, late = true): void {
    const running = this.groups.has(name);
    if (this.kind.exists(name) === running) return;
    if (running) {
      void this.stop(name);
      return;
    }
    const shard = this.shardOf(name);
    const lease = this.leases.get(shard);
    if (lease) this.groups.set(name, { group: this.kind.spawn(name, lease, late), shard });
  }

  placeAll(): void {
    for (const name of this.kind.names()) this.place(name, false);
  }

  /** Stops the actors of shards that are no longer held. Resolves when their writes have ended. */
  async evict(): Promise<void> {
    const evicted = [...this.groups].filter(([, { shard }]) => !this.leases.has(shard));
    await Promise.all(evicted.map(([name]) => this.stop(name)));
  }

  private async stop(name: string): Promise<void> {
    const actors = this.get(name)?.actors() ?? [];
    this.groups.delete(name);
    await Promise.all(actors.map((actor) => actor.stop()));
  }
}
