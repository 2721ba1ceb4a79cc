import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { writeKubeconfig } from '../../src/tools/sandbox/api-server.js';
import { Child } from '../../src/tools/sandbox/child.js';
import type { RedisServer } from '../../src/tools/sandbox/redis.js';
import { packagePath } from '../../src/util/package-root.js';
import type { Json } from '../support/api.js';
import { command } from '../support/redis.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import type { Hub } from './hub.js';

const SETTLE_TIMEOUT_MS = 120_000;
// Seldom, since each answer takes the replicas' time.
const POLL_MS = 250;

export interface Replica {
  id: string;
  child: Child;
  toHub: TcpProxy;
  toRedis: TcpProxy;
}

/** `bindery run` processes on one Redis, each with lines of its own that can be cut. */
export class Fleet {
  readonly replicas: Replica[] = [];
  private starts = 0;

  constructor(
    private readonly hub: Hub,
    private readonly redis: RedisServer,
    private readonly policies: number,
  ) {}

  async add() {
    const { dir, server } = this.hub;
    const id = `replica-${++this.starts}`;
    const toHub = await TcpProxy.start(Number(new URL(server.url).port));
    const toRedis = await TcpProxy.start(this.redis.port);
    const kubeconfig = join(dir, `${id}.kubeconfig`);
    writeKubeconfig(kubeconfig, id, { url: `https://127.0.0.1:${toHub.port}`, ca: server.ca, token: server.token });
    const args = [
      packagePath('dist/cli/main.js'),
      'run',
      `--replica-id=${id}`,
      `--wds-kubeconfig=${kubeconfig}`,
      `--redis-url=redis://127.0.0.1:${toRedis.port}`,
      '--health-probe-bind-address=0',
      '--metrics-bind-address=0',
      '--inspect-bind-address=127.0.0.1:0',
    ];
    const child = new Child(process.execPath, args, join(dir, `${id}.log`), { PATH: process.env.PATH });
    this.replicas.push({ id, child, toHub, toRedis });
    await child.waitUntil(() => child.log().includes('"msg":"Ready"'));
  }

  async remove(replica: Replica) {
    this.replicas.splice(this.replicas.indexOf(replica), 1);
    await replica.child.stop();
    replica.toHub.close();
    replica.toRedis.close();
  }

  async close() {
    await Promise.all([...this.replicas].map((replica) => this.remove(replica)));
  }

  /** Waits until the shares are equal and every actor is at rest. Gives each policy's actor. */
  async settled(): Promise<{ name: string; replica: string; epoch: number }[]> {
    const least = Math.floor(256 / this.replicas.length);
    for (const deadline = Date.now() + SETTLE_TIMEOUT_MS; ; await delay(POLL_MS)) {
      assert.ok(Date.now() < deadline, 'The replicas did not come to rest.');
      const { items, unownedShards } = await this.inspect('replicas');
      const served = items.filter(({ shards, reachable }: Json) => reachable && shards >= least);
      if (served.length !== this.replicas.length || unownedShards.length > 0) continue;
      const actors = (await this.inspect('actors?limit=5000')).items;
      const those = (kind: string, phase: string) => actors.filter((a: Json) => a.kind === kind && a.phase === phase);
      const synced = those('policy', 'synced');
      if (synced.length === this.policies && those('transport', 'idle').length === this.policies) return synced;
    }
  }

  /** Whether Redis still counts it as a replica. */
  async isListed({ id }: Replica): Promise<boolean> {
    const [key] = await command(this.redis, 'KEYS', 'bindery:*:replicas');
    return (await command(this.redis, 'HEXISTS', key, id)) === 1;
  }

  private async inspect(path: string): Promise<Json> {
    const address = /"address":"([^"]+)"/.exec(this.replicas[0]!.child.log())?.[1];
    return (await fetch(`http://${address}/api/v1/${path}`)).json();
  }
}
