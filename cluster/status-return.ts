import type { Actor } from '../actors/actor.js';
import { spawnCollectorReporter, spawnStatusKeeper, spawnSurvey } from '../actors/status.js';
import { ActorSupervisor, type ActorGroup } from '../actors/supervisor.js';
import { refOfKey } from '../src/api/identity.js';
import { noPolicyNews, type PolicyNews } from '../src/controllers/policy/messages.js';
import type { SurveyNews } from '../src/features/status/indexer.js';
import { isSubject, subjectKeys } from '../src/features/status/status-index.js';
import { StatusRouter } from '../src/features/status/status-router.js';
import type { Post, ShardLease } from '../src/runtime/behaviour.js';
import { obtain } from '../src/util/collections.js';
import { solo, type Surroundings } from './sharded-kinds.js';

/** The actors of the status controller on one replica. */
export class StatusReturn {
  readonly router: StatusRouter;
  readonly placements: readonly ActorSupervisor<ActorGroup>[];
  readonly survey: Actor<SurveyNews>;

  constructor(
    private readonly around: Surroundings,
    leases: ReadonlyMap<number, ShardLease>,
    tell: { policyChanged(name: string): void; typesChanged(): void },
  ) {
    const { system, hub } = around;
    const subjects = new ActorSupervisor(
      {
        actorKinds: ['status'],
        names: () => subjectKeys(hub),
        exists: (key) => hub.sees(refOfKey(key)) && isSubject(hub, key),
        spawn: solo(around, spawnStatusKeeper),
      },
      leases,
    );
    const collectors = new ActorSupervisor(
      {
        actorKinds: ['statuscollector'],
        names: () => hub.collectors.items.keys(),
        exists: (name) => hub.collectors.items.has(name),
        spawn: solo(around, spawnCollectorReporter),
      },
      leases,
    );
    this.placements = [collectors, subjects];
    this.router = new StatusRouter(hub, {
      ...tell,
      subject: (key) => {
        subjects.place(key);
        return subjects.get(key)?.actor.post;
      },
      collectorChanged: (name) => {
        collectors.place(name);
        collectors.get(name)?.actor.post(() => undefined);
      },
    });
    this.survey = spawnSurvey(system, hub, { ...tell, subjectChanged: (key) => this.router.wake(key) });
  }

  /** Gives the survey a copy of a policy's news, if that policy asks for status or did until now. */
  overhear(name: string, inbox: Post<PolicyNews> | undefined): Post<PolicyNews> | undefined {
    const { hub } = this.around;
    if (hub.policy(name).statusRequest === undefined && !hub.subjects.followed.has(name)) return inbox;
    return (write) => {
      inbox?.(write);
      this.survey.post((news) => write(obtain(news, name, noPolicyNews)));
    };
  }
}
