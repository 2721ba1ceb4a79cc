// A staged policy, with its author, its approver and its clusters' agents. They go on through every fault but those in
// which the release runs.
import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { ApiError, type Api, type Json } from '../support/api.js';
import { CLUSTERS, workPath } from '../support/scene.js';
import { conditionOf, manifestsOf, type State } from './model.js';
import { eventually } from './patience.js';
import { Random } from './random.js';
import type { Rig } from './rig.js';
import {
  appliedIn,
  CANARY,
  isBad,
  namesOf,
  RELEASE,
  releaseIn,
  releaseOf,
  SOAK_MS,
  STAGED_APPROVAL,
  STAGED_BINDING_POLICY,
  STAGED_CLUSTERS,
  STAGED_COPY,
  STAGED_OBJECT,
  STAGED_POLICY,
  STAGED_STATE,
  STAGED_WORK,
  STAGES,
} from './rollout-model.js';
import { HOME, type World } from './world.js';

const GROUP = '/apis/bindery.dev/v1alpha1';
const apiVersion = 'bindery.dev/v1alpha1';
const STRATEGY = 'staged-slowly';
const NAMESPACE = 'staged-objects';
const OBJECTS = `/api/v1/namespaces/${NAMESPACE}/configmaps`;
const STATE = `${GROUP}/policystates/${STAGED_POLICY}`;
const ACT_EVERY_MS = 250;
const LABELS = { app: STAGED_POLICY };
const PULL_MEMBERS = STAGED_CLUSTERS.filter((each) => each !== HOME);
const ENDED = ['Complete', 'Halted', 'RolledBack'];

const selectorsOf = (clusters: string[]) => clusters.map((name) => ({ matchLabels: { name } }));
const OPTIONS: Record<string, object> = {
  canary: { soak: `${SOAK_MS}ms` },
  production: { approval: true, maxConcurrent: 1 },
};

export class RolloutWorld {
  /** By phase, how many rollouts have been seen to end in it. */
  readonly ended = new Map<string, Set<string>>();
  private isOn = false;
  private mayEdit = true;
  private allowed: 'edits' | 'all' = 'all';
  private release = 0;
  private editedAt = 0;
  private acting: Promise<unknown> = Promise.resolve();
  private readonly random: Random;

  constructor(
    private readonly api: Api,
    private readonly world: World,
    private readonly state: State,
    seed: number,
  ) {
    this.random = new Random(seed, 'rollouts');
  }

  get rollout(): Json {
    return this.state.get(STAGED_STATE, STAGED_POLICY)?.spec.rollout;
  }

  /** The policy comes before its strategy. */
  async start() {
    const { api, world } = this;
    await world.setNamespace(NAMESPACE, true);
    for (const name of PULL_MEMBERS) {
      const type = { apiVersion: 'cluster.open-cluster-management.io/v1', kind: 'ManagedCluster' };
      await api.create(CLUSTERS, { ...type, metadata: { name, labels: { name } }, spec: { hubAcceptsClient: true } });
    }
    const metadata = { name: RELEASE, labels: LABELS };
    await api.create(OBJECTS, { metadata, data: { release: String(++this.release) } });
    const clusters = STAGED_CLUSTERS.map((name) => ({ name }));
    await world.setPolicy(STAGED_POLICY, [STAGED_POLICY], clusters, {
      annotations: { 'bindery.dev/rollout': STRATEGY },
    });
    const stages = STAGES.map(({ name, clusters }) => ({
      name,
      clusterSelectors: selectorsOf(clusters),
      ...OPTIONS[name],
    }));
    const timers = { settle: '100ms', progressDeadline: '4s', failureGrace: '300ms' };
    const spec = { ...timers, stages, onFailure: 'Rollback', history: 3 };
    await api.create(`${GROUP}/rolloutstrategies`, {
      apiVersion,
      kind: 'RolloutStrategy',
      metadata: { name: STRATEGY },
      spec,
    });
    this.isOn = true;
    await this.finish();
  }

  async stop(rig: Rig) {
    const { api } = this;
    this.isOn = false;
    await Promise.allSettled([this.acting]);
    await rig.world.deletePolicy(STAGED_POLICY);
    const isGone = (state: State) =>
      [STAGED_BINDING_POLICY, STAGED_WORK, STAGED_STATE].every((kind) => state.all(kind).length === 0);
    await rig.recorder.until('the staged policy to go', isGone);
    for (const path of [OBJECTS, `${GROUP}/rolloutstrategies/${STRATEGY}`, `${GROUP}/approvals`])
      await api.delete(path);
    for (const name of PULL_MEMBERS) await rig.world.deleteCluster(name);
  }

  async churn(signal: AbortSignal, mayGoOn: () => Promise<void>) {
    while (!signal.aborted) {
      const paced = delay(ACT_EVERY_MS);
      await this.inTurn(() => this.act()).catch((error: unknown) => {
        // The server may be away, or the thing changed meanwhile.
        if (error instanceof ApiError && [400, 422].includes(error.status)) throw error;
      });
      await paced;
      await mayGoOn();
    }
  }

  /** Gives a good release until every cluster holds it and the policy says so. A fault may fail one by its deadline. */
  async finish() {
    if (!this.isOn) return;
    this.mayEdit = false;
    await eventually(() => this.inTurn(() => this.edit(false)));
    await eventually(async () => {
      await this.inTurn(() => this.act());
      const { state, release, rollout } = this;
      const works = state.all(STAGED_WORK).filter((work) => releaseIn(work) === release && appliedIn(work));
      const conditions = ['Ready', 'RolledOut'].map((type) =>
        conditionOf(state.get(STAGED_BINDING_POLICY, STAGED_POLICY), type),
      );
      const isOnMember = state.all(STAGED_COPY).some((copy) => releaseOf(copy) === release);
      const isEverywhere = works.length === STAGED_CLUSTERS.length && isOnMember;
      if (isEverywhere && conditions.every((each) => each?.status === 'True')) return this.expectHubsObjects();
      if (this.hasEnded && rollout.phase !== 'Complete') await this.inTurn(() => this.edit(false));
      throw new Error(`Release ${release} did not reach every cluster: ${rollout?.message} ${conditions[0]?.message}`);
    });
    this.mayEdit = true;
  }

  /** With `edits`, no object comes or goes, and it resolves once none is left to remove. */
  async allow(allowed: 'edits' | 'all') {
    this.allowed = allowed;
    if (allowed === 'edits') await this.finish();
  }

  /** Starts a release, and resolves once the canary has it. */
  async begin(rig: Rig, bad: boolean) {
    const release = await eventually(() => this.inTurn(() => this.edit(bad)));
    const hasIt = (work: Json) => work.metadata.namespace === CANARY && releaseIn(work) >= release;
    await rig.recorder.until(`release ${release} on the canary`, (state) => state.all(STAGED_WORK).some(hasIt));
  }

  loseState() {
    return this.api.delete(STATE);
  }

  private expectHubsObjects() {
    const { state } = this;
    const wanted = namesOf(state.all(STAGED_OBJECT));
    const inWorks = (cluster: string) =>
      state.all(STAGED_WORK).flatMap((work) => (work.metadata.namespace === cluster ? manifestsOf(work) : []));
    const places = [...STAGED_CLUSTERS.map((each) => [each, inWorks(each)]), ['the member', state.all(STAGED_COPY)]];
    for (const [place, objects] of places as [string, Json[]][]) {
      if (!isDeepStrictEqual(namesOf(objects), wanted))
        throw new Error(`After release ${this.release}, ${place} has ${namesOf(objects).join()}, not ${wanted.join()}`);
    }
  }

  /** The latest edit has been through its rollout, or is as far as it will get. */
  private get hasEnded(): boolean {
    const { rollout } = this;
    const isOfLastEdit = Date.parse(rollout?.history.at(-1)?.startedAt) >= this.editedAt;
    return ENDED.includes(rollout?.phase) && isOfLastEdit;
  }

  private async act() {
    const { api, random, rollout, state } = this;
    if (!this.isOn) return;
    for (const work of state.all(STAGED_WORK)) {
      if (work.metadata.namespace === HOME || appliedIn(work) || random.below(4) === 0) continue;
      // Half of the bad releases are refused, and the others run into their deadline.
      if (!isBad(work)) await this.report(work, { Applied: 'True' }, String(Date.now()));
      else if (releaseIn(work) % 2 === 0) await this.report(work, { Applied: 'False', Rejected: 'True' }, 'It is bad.');
    }
    if (rollout?.paused) await api.patch(STATE, { spec: { rollout: { paused: null } } });
    const name = `${rollout?.revision}-${rollout?.stage}`;
    if (rollout?.reason === 'AwaitingApproval' && !state.get(STAGED_APPROVAL, name) && random.below(2) === 0) {
      const spec = { policy: STAGED_POLICY, revision: rollout.revision, stage: rollout.stage };
      await api.create(`${GROUP}/approvals`, { apiVersion, kind: 'Approval', metadata: { name }, spec });
    }
    if (ENDED.includes(rollout?.phase))
      this.ended.set(rollout.phase, (this.ended.get(rollout.phase) ?? new Set<string>()).add(rollout.revision));
    if (this.mayEdit && random.below(this.hasEnded ? 4 : 50) === 0) await this.edit(random.below(3) === 0);
  }

  /** It may add or delete another object first. A bad release fails on the canary, or in production. */
  private async edit(bad: boolean): Promise<number> {
    const { api, random } = this;
    const data = { release: String(++this.release) };
    if (this.allowed === 'all') await this.changeOthers(data);
    this.editedAt = Date.now();
    await api.patch(`${OBJECTS}/${RELEASE}`, { data: { ...data, bad: bad ? random.pick(PULL_MEMBERS) : null } });
    return this.release;
  }

  private async changeOthers(data: { release: string }) {
    const { api, random, state } = this;
    const others = namesOf(state.all(STAGED_OBJECT)).filter((name) => name !== RELEASE);
    if (others.length > random.below(3)) await api.raw('DELETE', `${OBJECTS}/${random.pick(others)}`);
    if (others.length < 3 && random.below(2) === 0)
      await api.create(OBJECTS, { metadata: { name: `added-${data.release}`, labels: LABELS }, data });
  }

  /** The message of an applied work tells the checker when the soak can have begun at the earliest. */
  private report(work: Json, statuses: Record<string, string>, message: string) {
    const { generation: observedGeneration, resourceVersion } = work.metadata;
    const common = { reason: 'Tried', message, observedGeneration, lastTransitionTime: '2025-01-01T00:00:00Z' };
    const conditions = Object.entries(statuses).map(([type, status]) => ({ type, status, ...common }));
    return this.api.patch(`${workPath(work)}/status`, { metadata: { resourceVersion }, status: { conditions } });
  }

  private inTurn<T>(make: () => Promise<T>): Promise<T> {
    const made = this.acting.then(make, make);
    this.acting = made;
    return made;
  }
}
