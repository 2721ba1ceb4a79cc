import type { ApiServer } from '../../src/sandbox/api-server.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { Api, eventually, type Json } from '../support/api.js';
import { startSentinel } from '../support/redis.js';
import { entriesOf, keyOf, manifestsOf, policyOf, type State } from './model.js';
import { RECORDABLE, Recorder } from './recorder.js';
import { Replica, type Redis } from './replicas.js';
import { HOME, probeOf, STEADY, World, type Written } from './world.js';

const REPLICAS = ['replica-a', 'replica-b', 'replica-c'];

export const isBound = (state: State, policy: string, { key, version }: Written) =>
  (entriesOf(state.get('Binding', policy)).get(key) ?? 0) >= version;

export const homeWorks = (state: State, policy: string) =>
  state.works(HOME).filter((work) => policyOf(work) === policy);

/** Everything that runs, and the waits that faults share. */
export class Rig {
  readonly world: World;
  private readonly api: Api;

  private constructor(
    readonly server: ApiServer,
    readonly redis: Redis,
    readonly replicas: Replica[],
    readonly recorder: Recorder,
    seed: number,
  ) {
    this.api = new Api(server);
    this.world = new World(this.api, seed);
  }

  static async create(sandbox: Sandbox, seed: number, leaseMs: number): Promise<Rig> {
    const [server, redis] = await Promise.all([sandbox.startApiServer('hub', RECORDABLE), startSentinel(sandbox)]);
    const setting = { dir: sandbox.dir, server, redis, leaseMs };
    const replicas = await Promise.all(REPLICAS.map((id) => Replica.create(id, setting)));
    return new Rig(server, redis, replicas, new Recorder(sandbox.etcd.url), seed);
  }

  async start() {
    await this.recorder.start();
    for (const replica of this.replicas) replica.start();
    await this.shared(this.replicas);
    await this.world.populate();
  }

  /** Waits until these replicas all say that they, and no others, have equal shares. */
  shared(replicas: Replica[]) {
    return eventually(async () => {
      for (const replica of replicas) {
        const { items, unownedShards, registryError } = await replica.inspect('replicas');
        const shares: number[] = items
          .filter(({ id }: Json) => replicas.some((each) => each.id === id))
          .map(({ shards }: Json) => shards);
        const whole = shares.length === replicas.length && shares.reduce((sum, share) => sum + share) === 256;
        if (whole && Math.max(...shares) - Math.min(...shares) <= 1 && !registryError) continue;
        const view = JSON.stringify({ shares, unowned: unownedShards.length, registryError });
        throw new Error(`Ownership did not settle: ${replica.id} sees ${view}`);
      }
    });
  }

  /** The owner of each steady policy, once ownership has settled. */
  async owners(): Promise<Map<string, Replica>> {
    await this.shared(this.replicas);
    return eventually(async () => {
      const { items } = await this.replicas[0]!.inspect('actors?kind=policy');
      return new Map(
        STEADY.map((policy) => {
          const actors = items.filter(({ name }: Json) => name === policy);
          if (actors.length !== 1) throw new Error(`Policy ${policy} has ${actors.length} actors`);
          return [policy, this.replicas.find(({ id }) => id === actors[0].replica)!];
        }),
      );
    });
  }

  /** Changes one of a policy's objects, and resolves to the milliseconds until that is in its Binding. */
  async probe(policy: string): Promise<number> {
    const startedAt = performance.now();
    const written = await this.world.write(probeOf(policy));
    await this.recorder.until(`${written.key} in its Binding`, (state) => isBound(state, policy, written));
    return performance.now() - startedAt;
  }

  /** Waits until this version is in the policy's Binding and its works for the home cluster. */
  delivered(policy: string, written: Written) {
    const isCopy = (copy: Json) => keyOf(copy) === written.key && copy.data.value === written.value;
    return this.recorder.until(
      `${policy} to deliver version ${written.version} of ${written.key}`,
      (state) => isBound(state, policy, written) && homeWorks(state, policy).flatMap(manifestsOf).some(isCopy),
    );
  }

  async close() {
    this.recorder.stop();
    this.api.close();
    await Promise.all(this.replicas.map((replica) => replica.close()));
  }
}
