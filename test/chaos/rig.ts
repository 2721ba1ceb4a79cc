import { execFile } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { ApiServer } from '../../src/tools/sandbox/api-server.js';
import { ensureBinaries } from '../../src/tools/sandbox/binaries.js';
import type { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { someOf } from '../../src/util/text.js';
import { Api, ApiError, type Json } from '../support/api.js';
import { CRDS } from '../support/crds.js';
import { FaultProxy } from '../support/proxy.js';
import { startSentinel } from '../support/redis.js';
import { checkEnd } from './checker.js';
import { Costs } from './costs.js';
import {
  conditionOf,
  COPY,
  copyId,
  entriesOf,
  keyOf,
  manifestsOf,
  policyOf,
  type Change,
  type Note,
  type State,
} from './model.js';
import { OverrideWorld } from './override-world.js';
import { eventually, PATIENCE_MS } from './patience.js';
import { HUB, RECORDABLE, Recorder } from './recorder.js';
import { environmentOf, Replica, type Redis, type Setting } from './replicas.js';
import { RolloutWorld } from './rollout-world.js';
import { wrongLabels } from './shard-checker.js';
import { checkStatusEnd } from './status-checker.js';
import { StatusSource } from './status-source.js';
import { CUSTOM_TYPES, HOME, MEMBERS, pathOf, probeOf, STEADY, World, type Thing, type Written } from './world.js';

const REPLICAS = ['replica-a', 'replica-b', 'replica-c', 'replica-d'];
// Each question goes to every replica, so asking without a pause would slow what is waited for.
const ASK_AGAIN_MS = 100;

export const isBound = (state: State, policy: string, { key, version }: Written) =>
  (entriesOf(state.get('Binding', policy)).get(key) ?? 0) >= version;

export const homeWorks = (state: State, policy: string) =>
  state.works(HOME).filter((work) => policyOf(work) === policy);

export interface Plan {
  seed: number;
  /** The path of the `dist/cli/main.js` that the replicas run. */
  bindery: string;
  /** That of the release, if the run is to upgrade from it. */
  released?: string;
  leaseMs: number;
  /** 3 or 4. */
  replicas: number;
  /** How many clusters are direct members: 1 or 2. */
  members: number;
  soaks: boolean;
}

/** A direct member. Every replica reaches it through the one proxy. */
interface Member {
  name: string;
  server: ApiServer;
  api: Api;
  proxy: FaultProxy;
}

/** Everything that runs, and the waits that faults share. */
export class Rig {
  readonly world: World;
  readonly overrides: OverrideWorld;
  readonly rollouts: RolloutWorld;
  readonly statuses: StatusSource;
  readonly api: Api;
  readonly server: ApiServer;
  readonly redis: Redis;

  private constructor(
    private readonly sandbox: Sandbox,
    private readonly setting: Setting,
    readonly replicas: Replica[],
    readonly members: Member[],
    readonly recorder: Recorder,
    seed: number,
  ) {
    this.server = setting.server;
    this.redis = setting.redis;
    this.api = new Api(setting.server);
    this.world = new World(this.api, seed, new Map(members.map(({ name, proxy }) => [name, proxy.kubeconfig])));
    this.overrides = new OverrideWorld(this.api, this.world);
    this.rollouts = new RolloutWorld(this.api, this.world, recorder.state, seed);
    this.statuses = new StatusSource(members, recorder.state, seed);
  }

  static async create(sandbox: Sandbox, plan: Plan, onChange: (change: Change) => void): Promise<Rig> {
    const { seed, bindery, released, leaseMs, members: memberCount, soaks } = plan;
    const { helm } = await ensureBinaries(['helm']);
    const [server, redis, ...memberServers] = await Promise.all([
      sandbox.startApiServer(HUB, RECORDABLE),
      startSentinel(sandbox),
      ...MEMBERS.slice(0, memberCount).map((name) => sandbox.startApiServer(name, RECORDABLE)),
    ]);
    const members = await Promise.all(
      memberServers.map(async (each) => ({
        name: each.name,
        server: each,
        api: new Api(each),
        proxy: await FaultProxy.start(each),
      })),
    );
    const setting = { dir: sandbox.dir, bindery, released, helm, server, redis, leaseMs, soaks };
    const replicas = await Promise.all(
      REPLICAS.slice(0, plan.replicas).map((name, index) => Replica.create(name, soaks && index === 0, setting)),
    );
    return new Rig(sandbox, setting, replicas, members, new Recorder(sandbox.etcd.url, onChange), seed);
  }

  get home(): Member {
    return this.members.find(({ name }) => name === HOME)!;
  }

  get running(): Replica[] {
    return this.replicas.filter(({ process }) => process.isRunning);
  }

  async start() {
    await this.recorder.start();
    for (const api of [this.api, this.home.api]) for (const crd of CUSTOM_TYPES) await api.create(CRDS, crd);
    await this.note('release-runs', this.setting.released !== undefined);
    for (const replica of this.replicas) replica.start();
    await this.shared(this.replicas);
    await this.world.populate();
    if (this.setting.released !== undefined) return;
    await this.overrides.start(this);
    await this.rollouts.start();
  }

  /** Starts counting what the run costs. */
  meter(): Costs {
    const { sandbox, server, members, replicas } = this;
    const pids = () => ({
      rig: process.pid,
      etcd: sandbox.etcd.pid,
      ...Object.fromEntries([server, ...members.map((each) => each.server)].map(({ name, pid }) => [name, pid])),
      ...Object.fromEntries(replicas.map(({ name, process }) => [name, process.pid])),
    });
    return new Costs(pids, { hub: replicas.map(({ hub }) => hub), member: members.map(({ proxy }) => proxy) });
  }

  async note(note: Note, holds: boolean) {
    await this.world.note(note, holds);
    await this.recorder.catchUp();
  }

  async comeToRest() {
    const { recorder } = this;
    await this.shared(this.replicas);
    await recorder.catchUp();
    await recorder.until('the hub and the members to come to rest', (state) => checkEnd(state).length === 0);
    await this.statuses.observeAll();
    await recorder.catchUp();
    await recorder.until(
      'status to come to rest',
      (state) => checkStatusEnd(state).length === 0 && checkEnd(state).length === 0,
    );
  }

  /** Stops the run's changes, and waits until their last effect has been written. */
  async pause() {
    await Promise.all([this.world.allow('none'), this.statuses.setPaused(true)]);
    await this.comeToRest();
    await this.recorder.quiet();
  }

  async resume() {
    await Promise.all([this.world.allow('all'), this.statuses.setPaused(false)]);
  }

  /** Waits until these replicas all say that they, and no others, have equal shares. */
  shared(replicas: Replica[]) {
    let asked = false;
    return eventually(async () => {
      if (asked) await delay(ASK_AGAIN_MS);
      asked = true;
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

  /** Gives the present owner of any shard, so also that of a policy which is yet to be made. */
  async shardOwners(): Promise<(shard: number) => Replica | undefined> {
    const { items } = await eventually(() => this.replicas[0]!.inspect('replicas'));
    return (shard) => {
      const owner = items.find(({ ownedShards }: Json) => ownedShards.includes(shard));
      return this.replicas.find(({ id }) => id === owner?.id);
    };
  }

  /** The replica that has the one actor of a direct member or a policy. */
  ownerOf(owned: string, kind: 'member' | 'policy' = 'member'): Promise<Replica> {
    return eventually(async () => {
      const { items } = await this.replicas[0]!.inspect(`actors?kind=${kind}`);
      const actors = items.filter(({ name }: Json) => name === owned);
      if (actors.length !== 1) throw new Error(`The ${kind} ${owned} has ${actors.length} actors`);
      return this.replicas.find(({ id }) => id === actors[0].replica)!;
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

  /** Waits until no work of the policy holds the object. */
  letGo(policy: string, { key }: Written) {
    const holds = (work: Json) => policyOf(work) === policy && manifestsOf(work).map(keyOf).includes(key);
    return this.recorder.until(`${policy} to let go of ${key}`, (state) => !state.all('ManifestWork').some(holds));
  }

  /** Waits until every work has its policy's shard in its label. */
  async labelled() {
    const { recorder } = this;
    await recorder.catchUp();
    await recorder
      .until('the shard labels', (state) => wrongLabels(state).length === 0)
      .catch((error: Error) => {
        throw new Error(`${error.message}: ${someOf(wrongLabels(recorder.state))}`);
      });
  }

  /** Waits until a steady policy's object is on a member in this version, or the member is out of the fleet. */
  async arrived(member: string, { key, version, value }: Written) {
    await this.recorder.catchUp();
    await this.recorder.until(
      `version ${version} of ${key} to be on member ${member}`,
      (state) =>
        state.get(COPY, copyId(member, key))?.data.value === value ||
        state.get('ManagedCluster', member).metadata.labels.fleet !== 'yes',
    );
  }

  onHome(things: Thing[]) {
    return this.recorder.until(`${keyOf(things[0])} and its fellows to be on ${HOME}`, (state) =>
      things.every((each) => state.get(COPY, copyId(HOME, keyOf(each)))),
    );
  }

  offHome(things: Thing[]) {
    return this.recorder.until(`${keyOf(things[0])} and its fellows to leave ${HOME}`, (state) =>
      things.every((each) => !state.get(COPY, copyId(HOME, keyOf(each)))),
    );
  }

  /** Waits until a policy has a condition with these fields. */
  async shows(policy: string, type: string, fields: Record<string, string>) {
    await this.recorder.catchUp();
    await this.recorder.until(`${policy} to show ${type} as ${JSON.stringify(fields)}`, (state) => {
      const condition = conditionOf(state.get('BindingPolicy', policy), type);
      return Object.entries(fields).every(([field, value]) => condition?.[field] === value);
    });
  }

  /** Deletes a fault's own policy, unless that has been done, and once it has gone its objects. */
  async discard(policy: string, things: Thing[]) {
    await this.world.deletePolicy(policy).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    });
    await this.recorder.until(`policy ${policy} to go`, (state) => !state.get('BindingPolicy', policy));
    for (const each of things) await this.api.delete(pathOf(each));
  }

  /** Runs a `bindery` command on the hub, and gives what it printed. */
  async command(...args: string[]): Promise<string> {
    const all = [this.setting.bindery, ...args, `--kubeconfig=${this.server.kubeconfig}`];
    const options = { env: environmentOf(this.setting), timeout: PATIENCE_MS };
    return (await promisify(execFile)(process.execPath, all, options)).stdout;
  }

  async close() {
    this.recorder.stop();
    this.api.close();
    await Promise.all(this.replicas.map((replica) => replica.close()));
    for (const { api } of this.members) api.close();
    await Promise.all(this.members.map(({ proxy }) => proxy.close()));
  }
}
