import type { Logger } from 'pino';
import { Informers } from '../actors/informers.js';
import { PolicyPair } from '../actors/policy-pair.js';
import { Stage } from '../actors/stage.js';
import { typeKey } from '../src/api/identity.js';
import { foreignWorksMessage } from '../src/binding/diagnosis.js';
import type { Hub } from '../src/hub/hub.js';
import { Router } from '../src/hub/router.js';
import type { Tenure } from '../src/runtime/behaviour.js';

/** Everything that runs against one hub. If the WDS turns out to be another hub, the controller starts a new one. */
export class Session {
  private readonly stage: Stage;
  private readonly router: Router;
  private readonly informers: Informers;
  private readonly pairs = new Map<string, PolicyPair>();
  private readonly tenure: Tenure = { epoch: Date.now(), since: performance.now() };
  private serving = false;

  constructor(
    readonly hub: Hub,
    log: Logger,
    private readonly events: { ready(): void; identityChanged(): void },
  ) {
    this.stage = new Stage(log);
    this.router = new Router(hub, {
      policy: (name) => this.pairs.get(name)?.policy.post,
      transport: (name) => this.pairs.get(name)?.transport?.post,
      nameChanged: (name) => this.place(name),
      typesChanged: () => this.informers.followClaims(),
      apiChanged: () => this.informers.discovery.post((news) => (news.apiChanged = true)),
      listed: () => this.listed(),
      identityChanged: () => events.identityChanged(),
    });
    this.informers = new Informers(this.stage, hub, this.router);
  }

  readiness(): { ready: boolean; notes: string[] } {
    const { policies, bindings } = this.hub;
    const unlisted = [policies, bindings]
      .filter((cache) => !cache.synced)
      .map((cache) => cache.failure?.error.message ?? `Listing ${typeKey(cache.source.type)}.`);
    const notes = [...unlisted, this.router.guard.reason, foreignWorksMessage(this.hub)].filter(
      (note) => note !== undefined,
    );
    return { ready: this.serving, notes };
  }

  actors(): ReturnType<PolicyPair['actors'] | Informers['all']>[number][] {
    return [...[...this.pairs.values()].flatMap((pair) => pair.actors()), ...this.informers.all()];
  }

  /** Resolves when the writes in flight have ended. */
  async stop(): Promise<void> {
    this.serving = false;
    const stopping = [...this.pairs.values()].flatMap((pair) => pair.actors().map((actor) => actor.stop()));
    this.pairs.clear();
    const stopped = Promise.all([...stopping, this.informers.stop()]);
    this.stage.close();
    await stopped;
  }

  private listed(): void {
    const { policies, bindings, works, claims } = this.hub;
    if (!this.serving && policies.synced && bindings.synced) {
      this.serving = true;
      for (const name of [...claims.names(), ...works.bindings()]) this.place(name, { atStart: true });
      this.events.ready();
    }
  }

  /** A name has actors for as long as it has a policy, a Binding or a work. */
  private place(name: string, { atStart = false } = {}): void {
    if (!this.serving) return;
    const { policies, bindings, works } = this.hub;
    const written = bindings.items.has(name) || works.clustersOf(name).size > 0;
    const exists = written || policies.items.has(name);
    const pair = this.pairs.get(name);
    if (exists && pair === undefined) {
      const tenure = written && !atStart ? this.hub.doubting(this.tenure) : this.tenure;
      this.pairs.set(name, new PolicyPair(this.stage, this.hub, this.router, name, tenure));
    } else if (!exists && pair !== undefined) {
      this.pairs.delete(name);
      for (const actor of pair.actors()) void actor.stop();
    }
  }
}
