import { randomUUID } from 'node:crypto';
import { beforeAll, expect } from 'vitest';
import type { Controller, ControllerOptions } from '../../cluster/controller.js';
import type { Session } from '../../cluster/session.js';
import { policyShard } from '../../src/model/shard.js';
import type { RedisServer } from '../../src/tools/sandbox/redis.js';
import { eventually, type Json } from './api.js';
import type { FaultProxy } from './proxy.js';
import type { Scene } from './scene.js';

export const SHARD_LABEL = 'bindery.dev/shard';

export class Replica {
  constructor(
    readonly id: string,
    readonly controller: Controller,
    readonly proxy: FaultProxy,
  ) {}

  get session(): Session {
    return (this.controller as Json).session;
  }

  /** A name that begins with `prefix`, for a policy that this replica owns. */
  name(prefix: string) {
    const { holders } = this.session.registry.roster;
    const names = Array.from({ length: 200 }, (_, index) => `${prefix}-${index}`);
    return names.find((name) => holders[policyShard(name)]?.replica === this.id)!;
  }

  /** The policies whose works it has in its cache. */
  cached() {
    return [...this.session.caches.works.bindings()].sort();
  }
}

/** Replicas that share a Redis, each behind a fault proxy of its own. */
export function useReplicas(scene: Scene) {
  let redis: RedisServer;
  beforeAll(async () => void (redis = await scene.wds.sandbox.startRedis(`redis-${randomUUID()}`)));

  async function start(id: string, options: ControllerOptions = {}, prepare?: (proxy: FaultProxy) => unknown) {
    const proxy = await scene.proxy();
    prepare?.(proxy);
    // A long lease, so that a busy machine moves no shard in the middle of a test.
    const timing = { leaseMs: 60_000, renewMs: 500 };
    const settings = { wds: proxy.kubeconfig, replicaId: id, redisUrl: redis.url, ...timing, ...options };
    return new Replica(id, await scene.start(settings), proxy);
  }

  /** Waits until they have equal shares, and each follows its own share and no more. */
  function expectDivided(...replicas: Replica[]) {
    return eventually(() => {
      for (const { id, session } of replicas) {
        const owned = session.registry.roster.holders.flatMap((of, shard) => (of?.replica === id ? [shard] : []));
        expect(owned).toHaveLength(256 / replicas.length);
        expect(session.caches.works.shards).toEqual(new Set(owned));
      }
    });
  }

  async function pair(options?: ControllerOptions): Promise<[Replica, Replica]> {
    const both = await Promise.all([start('a', options), start('b', options)]);
    await expectDivided(...both);
    return both;
  }

  return { start, pair, expectDivided, redis: () => redis };
}
