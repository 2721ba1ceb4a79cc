import { Informers } from '../actors/informers.js';
import type { MemberActor } from '../actors/member.js';
import type { PolicyPair } from '../actors/policy-pair.js';
import { Router } from '../actors/router.js';
import { ActorSupervisor, type ActorGroup } from '../actors/supervisor.js';
import { ActorSystem } from '../actors/system.js';
import type { TransformActor } from '../actors/transform.js';
import { typeKey } from '../src/api/identity.js';
import type { AnyCache, Hub } from '../src/cache/caches.js';
import { foreignWorksMessage } from '../src/controllers/policy/diagnosis.js';
import { PullWorkReleaser } from '../src/controllers/transport/pull-work-releaser.js';
import type { ShardLease } from '../src/runtime/behaviour.js';
import { placeAddons } from './addon-placements.js';
import { Inspector } from './inspection/inspector.js';
import { answer, type Question, type Running } from './inspection/reports.js';
import { placeResources } from './resource-placements.js';
import { memberKind, policyKind, transformKind } from './sharded-kinds.js';
import type { Registry, ShardListener } from './sharding/registry.js';
import { StatusReturn } from './status-return.js';

/** Everything that runs against one hub. If the WDS turns out to be another hub, the controller starts a new one. */
export class Session implements ShardListener {
  readonly inspector: Inspector;
  private readonly system: ActorSystem;
  private readonly router: Router;
  private readonly informers: Informers;
  private readonly leases = new Map<number, ShardLease>();
  private readonly pairs: ActorSupervisor<PolicyPair>;
  private readonly members: ActorSupervisor<MemberActor>;
  private readonly transforms: ActorSupervisor<TransformActor>;
  private readonly status: StatusReturn | undefined;
  private readonly placements: readonly ActorSupervisor<ActorGroup>[];
  private readonly releaser: PullWorkReleaser | undefined;
  private readonly resyncTimer: NodeJS.Timeout | undefined;
  private phase: 'listing' | 'warming' | 'warm' | 'stopped' = 'listing';

  constructor(
    readonly hub: Hub,
    readonly registry: Registry,
    private readonly events: { ready(): void; identityChanged(): void; typeMissing(source: AnyCache['source']): void },
  ) {
    this.system = new ActorSystem(hub.log, (kind) => hub.telemetry.restarted(kind), hub.settings.maxNumRequeues);
    this.router = new Router(hub, {
      policy: (name) => {
        const inbox = this.pairs.get(name)?.policy.post;
        return this.status ? this.status.overhear(name, inbox) : inbox;
      },
      transport: (name) => this.pairs.get(name)?.transport?.post,
      nameChanged: (name) => this.pairs.place(name),
      clusterChanged: (name) => {
        this.members.place(name);
        this.members.get(name)?.member.post((news) => (news.cluster = true));
      },
      transformChanged: (name) => {
        if (name !== undefined) this.transforms.place(name);
        for (const each of hub.transforms.items.keys()) this.transforms.get(each)?.wake();
      },
      reportChanged: (report) => {
        if (report) return this.members.get(report.cluster)?.member.post((news) => news.reports.add(report.id));
        for (const { name } of hub.clusters.items.values()) this.members.get(name)?.member.post(() => undefined);
      },
      typesChanged: () => this.informers.followPolicies(),
      apiChanged: () => this.informers.discovery.post((news) => (news.apiChanged = true)),
      listed: () => this.listed(),
      identityChanged: () => events.identityChanged(),
    });
    const surroundings = { system: this.system, hub, router: this.router };
    this.pairs = new ActorSupervisor(policyKind(surroundings), this.leases);
    this.members = new ActorSupervisor(memberKind(surroundings), this.leases);
    this.transforms = new ActorSupervisor(transformKind(surroundings), this.leases);
    const wakePolicy = (name: string): void => this.pairs.get(name)?.policy.post(() => undefined);
    if (hub.returnsStatus) {
      this.status = new StatusReturn(surroundings, this.leases, {
        policyChanged: wakePolicy,
        typesChanged: () => this.informers.followPolicies(),
      });
      this.router.status = this.status.router;
    }
    const optional = [...placeResources(surroundings, this.leases), ...(this.status?.placements ?? [])];
    if (hub.addons) optional.push(...placeAddons(surroundings, this.leases, hub.addons, wakePolicy));
    this.placements = [this.pairs, this.transforms, this.members, ...optional];
    this.informers = new Informers(this.system, hub, this.router, (source) => events.typeMissing(source));
    if (hub.transports) this.releaser = new PullWorkReleaser(hub);
    const { resyncPeriodMs } = hub.settings;
    if (resyncPeriodMs > 0) this.resyncTimer = setInterval(() => this.resync(), resyncPeriodMs).unref();
    this.inspector = new Inspector(registry, hub, (actorKind, name) =>
      this.placements.find(({ kind }) => kind.actorKinds.includes(actorKind) && kind.exists(name))?.shardOf(name),
    );
  }

  get warmth(): ShardListener['warmth'] {
    const filled = (): boolean => this.hub.caches().every((cache) => cache.synced || cache.failure !== undefined);
    if (this.phase === 'warming' && filled()) this.phase = 'warm';
    return this.phase === 'warm' ? 'warm' : 'warming';
  }

  gained(leases: ReadonlyMap<number, ShardLease>): void {
    for (const [shard, lease] of leases) this.leases.set(shard, lease);
    for (const placement of this.placements) placement.placeAll();
    // The last owner's caches may have been ahead of these.
    this.hub.catchUp();
  }

  async lost(shards: readonly number[]): Promise<void> {
    for (const shard of shards) this.leases.delete(shard);
    await Promise.all(this.placements.map((placement) => placement.evict()));
  }

  answer(request: unknown): unknown {
    return answer(request as Question, this.registry.id, this.running());
  }

  running(): Running[] {
    const sharded = this.placements
      .flatMap((placement) => [...placement.running()])
      .map(({ actor, shard }) => ({ actor, shard, epoch: this.leases.get(shard)?.epoch }));
    const everywhere = [...this.informers.all(), ...(this.status ? [this.status.survey] : [])];
    return [...sharded, ...everywhere.map((actor) => ({ actor }))];
  }

  readiness(): { ready: boolean; notes: string[] } {
    const { policies, bindings } = this.hub;
    const unlisted = [policies, bindings]
      .filter((cache) => !cache.synced)
      .map((cache) => cache.failure?.error.message ?? `Listing ${typeKey(cache.source.type)}.`);
    const notes = [...unlisted, this.registry.trouble, this.router.guard.reason, foreignWorksMessage(this.hub)];
    notes.push(...this.hub.statusCaches().map(({ synced, failure }) => (synced ? undefined : failure?.error.message)));
    notes.push(...(this.hub.site?.troubles() ?? []));
    return { ready: this.registry.joined, notes: notes.filter((note) => note !== undefined) };
  }

  /** Hands the shards on. Resolves when the writes in flight have ended. */
  async stop(): Promise<void> {
    this.phase = 'stopped';
    clearInterval(this.resyncTimer);
    this.releaser?.stop();
    await Promise.all([this.registry.leave(), this.informers.stop(), this.status?.survey.stop()]);
    this.system.close();
  }

  private resync(): void {
    this.system.resync();
    this.hub.site?.target.resync();
  }

  private listed(): void {
    if (this.phase !== 'listing' || !this.hub.policies.synced || !this.hub.bindings.synced) return;
    this.phase = 'warming';
    void this.registry.join(this).then(() => this.events.ready());
  }
}
