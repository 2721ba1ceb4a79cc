import type { Caches } from '../src/cache/caches.js';
import { ALL } from '../src/cache/transform-cache.js';
import type { MemberGate } from '../src/controllers/member/dependencies.js';
import type { MemberReporterFactory } from '../src/controllers/member/member-reporter.js';
import type { PolicyGateFactory } from '../src/controllers/policy/policy-gate.js';
import type { Manager } from '../src/features/feature.js';
import type { ConditionSource } from '../src/model/condition-source.js';
import { allGates, type DeliveryGate } from '../src/model/gates.js';
import { wakeKey, type WakeKey } from '../src/model/wake-keys.js';
import type { ActorKind, Message, Send, ShardedActors, ShardedKind } from '../src/runtime/behaviour.js';
import { routeSelections, type SelectionListener } from '../src/stages/select/selection-router.js';
import { Actor, type AnyActor } from './actor.js';
import { ActorSupervisor, type Shards } from './supervisor.js';
import { ActorSystem } from './system.js';
import { announceChanges } from './wake-ups.js';

/** Holds one replica's actors, and what the features have plugged into the seams. */
export class ActorManager implements Manager {
  readonly services: Manager['services'];
  readonly caches: Caches;
  readonly gates: DeliveryGate[] = [];
  readonly policyGates: PolicyGateFactory[] = [];
  readonly memberGates: MemberGate[] = [];
  readonly memberReporters: MemberReporterFactory[] = [];
  readonly conditionSources: ConditionSource[] = [];
  readonly notes: (() => readonly (string | undefined)[])[] = [];
  readonly supervisors: ActorSupervisor<Message>[] = [];
  /** The actors that run on every replica. */
  readonly unsharded = new Set<AnyActor>();
  stopped = false;
  private readonly system: ActorSystem;
  private readonly selectionListeners: SelectionListener[] = [(name) => this.caches.partition.noteChange(name)];

  constructor(
    services: Omit<Manager['services'], 'gates'>,
    private readonly shards: Shards,
  ) {
    const { caches, log, telemetry, settings } = services;
    this.caches = caches;
    this.services = { ...services, gates: allGates(this.gates) };
    this.system = new ActorSystem(log, (kind) => telemetry.restarted(kind), settings.maxNumRequeues);
    announceChanges(caches, this.system);
    const tell: SelectionListener = (name, message) => this.selectionListeners.forEach((each) => each(name, message));
    routeSelections(caches, tell, (ref) => this.system.wakePaced(wakeKey.object(ref)));
  }

  addActors<M extends Message>(kind: ShardedKind<M>): ShardedActors<M> {
    const supervisor = new ActorSupervisor(this.system, this.shards, kind);
    this.supervisors.push(supervisor as unknown as ActorSupervisor<Message>);
    return supervisor;
  }

  addActor<M extends Message>(name: string, kind: ActorKind<M>): Send<M> {
    return this.spawn(name, kind).send;
  }

  spawn<M extends Message>(name: string, kind: ActorKind<M>): Actor<M> {
    const actor = new Actor(this.system, name, kind);
    this.unsharded.add(actor);
    return actor;
  }

  onSelection(listener: SelectionListener): void {
    this.selectionListeners.push(listener);
  }

  onResync(listener: () => void): void {
    this.system.resyncs.add(listener);
  }

  wake(key: WakeKey): void {
    this.system.wake(key);
  }

  replan(): void {
    this.caches.emit('transforms', ALL);
  }

  resync(): void {
    this.system.resync();
    for (const cache of this.caches.partition.mailboxes()) cache.refresher?.resync();
  }

  /** Stops the unsharded actors, and closes the system once the sharded ones have stopped too. */
  async stop(sharded: Promise<void>): Promise<void> {
    this.stopped = true;
    this.caches.emit('close');
    await Promise.all([sharded, ...[...this.unsharded].map((actor) => actor.stop())]);
    this.system.close();
  }
}
