import type { Json } from '../support/api.js';
import {
  CANARY,
  SOAK_MS,
  STAGED_APPROVAL,
  STAGED_COPY,
  STAGED_OBJECT,
  STAGED_STATE,
  STAGED_WORK,
} from './rollout-model.js';
import { table, type Story } from './story.js';

const [EAST, WEST] = ['staged-east', 'staged-west'];
const object = (name: string, release: number) => ({ metadata: { name }, data: { release } });

/** Writes the history of the staged policy, in which release 1 has been through every stage. */
class Releases {
  /** What the next works have besides the release's own object. */
  others: Json[] = [];
  private decision = 0;
  private now = 1_000;
  private stable: string | undefined;
  private readonly works = new Map<string, Json>();

  constructor(private readonly story: Story) {
    this.everywhere(1);
    this.stable = 'r1';
  }

  /** Records the target, unless a decision is given, and writes the work. */
  send(cluster: string, release: number, decision?: number) {
    const mark = { revision: `r${release}`, decision: decision ?? ++this.decision };
    const rollout = { stable: this.stable, clusters: { [cluster]: mark } };
    if (decision === undefined) this.step(STAGED_STATE, 'staged-app', { spec: { rollout } });
    const metadata = { generation: this.now, annotations: { 'bindery.dev/revision': JSON.stringify(mark) } };
    this.works.set(cluster, {
      metadata,
      spec: { workload: { manifests: [object('release', release), ...this.others] } },
    });
    this.step(STAGED_WORK, `${cluster}/work`, this.works.get(cluster));
  }

  pass(cluster: string, release: number, soakMs = SOAK_MS) {
    this.send(cluster, release);
    const work = this.works.get(cluster);
    const { generation: observedGeneration } = work.metadata;
    const conditions = [{ type: 'Applied', status: 'True', observedGeneration, message: String(this.now) }];
    this.step(STAGED_WORK, `${cluster}/work`, { ...work, status: { conditions } });
    this.now += soakMs;
  }

  untilProduction(release: number) {
    for (const cluster of [CANARY, 'home']) this.pass(cluster, release);
  }

  /** Release 2 adds an object, and goes through every stage. */
  add() {
    this.step(STAGED_OBJECT, 'hub/release', object('release', 1));
    this.others = [object('added', 2)];
    this.step(STAGED_OBJECT, 'hub/added', this.others[0]);
    this.step(STAGED_OBJECT, 'hub/release', object('release', 2));
    this.everywhere(2);
  }

  everywhere(release: number) {
    this.untilProduction(release);
    this.approve(release);
    for (const cluster of [EAST, WEST]) this.pass(cluster, release);
  }

  remove(cluster: string, release: number) {
    this.others = [];
    this.send(cluster, release);
  }

  approve(release: number) {
    this.step(STAGED_APPROVAL, 'approval', { spec: { revision: `r${release}`, stage: 'production' } });
  }

  step(kind: string, id: string, object: Json) {
    this.story.replay.step({ revision: 0, kind, id, object, seenAt: this.now++ });
  }
}

table(
  (story) => new Releases(story),
  [
    [
      'a release may be rolled back, and the next go through',
      (_, it) => {
        it.send(CANARY, 2);
        it.send(CANARY, 1);
        it.untilProduction(3);
        it.approve(3);
        for (const cluster of [WEST, EAST]) it.pass(cluster, 3);
      },
    ],
    [
      "the last release's health opens no stage",
      (_, it) => [it.send(CANARY, 2), it.send('home', 2)],
      /before its gate.*before staged-canary had applied it/,
    ],
    ['a soak may not be cut short', (_, it) => [it.pass(CANARY, 2, 10), it.send('home', 2)], /after a soak of/],
    ['no approval carries over', (_, it) => [it.untilProduction(2), it.send(EAST, 2)], /without an Approval/],
    [
      'one cluster at a time means one',
      (_, it) => [it.untilProduction(2), it.approve(2), it.send(EAST, 2), it.send(WEST, 2)],
      /before staged-east had applied it/,
    ],
    ['a work may not precede its record', (_, it) => it.send(CANARY, 2, 99), /unrecorded/],
    [
      'a late write of the stable release is no rollback',
      (_, it) => [it.send(CANARY, 2), it.send(CANARY, 1, 1)],
      /from decision 5 to 1/,
      /from release 2 to 1/,
    ],
    [
      'nor is a return to a release that never completed',
      (_, it) => [it.send(CANARY, 2), it.send(CANARY, 3), it.send(CANARY, 2)],
      /from release 3 to 2/,
    ],
    [
      'an added object has gates of its own',
      (_, it) => [(it.others = [object('added', 2)]), it.send('home', 1)],
      /it got added 2 before staged-canary had applied it/,
    ],
    [
      'an object may go once the release without it is everywhere',
      (_, it) => [it.add(), it.step(STAGED_OBJECT, 'hub/added', undefined), it.everywhere(3), it.remove(CANARY, 3)],
    ],
    [
      'but not before',
      (_, it) => [it.add(), it.step(STAGED_OBJECT, 'hub/added', undefined), it.pass(CANARY, 3), it.remove(CANARY, 3)],
      /added was removed before home had applied r3/,
    ],
    ['nor from a release that has it', (_, it) => [it.add(), it.remove(CANARY, 2)], /though release 2 has it/],
    [
      'a member loses only what has left its works',
      (_, it) => it.step(STAGED_COPY, 'home/configmaps/hub/release', undefined),
      /never left the works/,
    ],
    [
      'a member has only what its works have held',
      (_, it) => [it.send(CANARY, 2), it.step(STAGED_COPY, 'home/configmaps/x', object('release', 2))],
      /its works never held/,
    ],
  ],
);
