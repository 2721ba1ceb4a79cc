// The rules for the staged policy. Its gates are judged by the works and the Approvals, whatever its PolicyState claims.
import { obtain } from '../../src/util/collections.js';
import type { Json } from '../support/api.js';
import { manifestsOf, type Change, type Violation } from './model.js';
import {
  appliedIn,
  CANARY,
  markOf,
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
  STAGED_STATE,
  STAGED_WORK,
  STAGES,
} from './rollout-model.js';

type Report = (rule: Violation['rule'], text: string) => void;

const editionOf = (object: Json): string => `${object.metadata.name} ${releaseOf(object)}`;

export class RolloutReplay {
  private readonly works = new Map<string, Json>();
  /** By edition, the clusters whose works have held it. */
  private readonly held = new Map<string, Set<string>>();
  /** By cluster, and edition or revision: when it was first applied, by the clock of the run, which acts as the agent. */
  private readonly appliedAt = new Map<string, number>();
  private readonly approvals = new Set<string>();
  /** By cluster, revision and decision: each target that was ever stored, and whether it was the stable revision. */
  private readonly targets = new Map<string, boolean>();
  /** By name, the hub's release when the object was created, and when it was deleted. */
  private readonly onHub = new Map<string, { from: number; until: number }>();
  /** By cluster and name, what has left the works at some time. */
  private readonly removed = new Set<string>();
  private release = 0;
  private isPolicyGone = false;

  constructor(private readonly violations: Violation[]) {}

  step({ kind, id, object, revision, seenAt = Infinity }: Change) {
    const report: Report = (rule, text) => this.violations.push({ rule, text: `revision ${revision}, ${id}: ${text}` });
    const [cluster, name] = [id.split('/')[0]!, id.split('/').at(-1)!];
    if (kind === STAGED_APPROVAL && object) this.approvals.add(`${object.spec.revision} ${object.spec.stage}`);
    if (kind === STAGED_STATE && object) this.noteTargets(object.spec.rollout);
    if (kind === STAGED_OBJECT) this.noteHub(name, object);
    if (kind === STAGED_BINDING_POLICY) this.isPolicyGone = !object || object.metadata.deletionTimestamp !== undefined;
    if (kind === STAGED_COPY && object && !this.held.get(editionOf(object))?.has(cluster))
      report('before its gate', `the member has ${editionOf(object)}, which its works never held`);
    if (kind === STAGED_COPY && !object && !this.isPolicyGone && !this.removed.has(`${cluster} ${name}`))
      report('deleted', 'it never left the works');
    if (kind !== STAGED_WORK) return;
    const old = this.works.get(id);
    if (object) this.works.set(id, object);
    else this.works.delete(id);
    if (!this.isPolicyGone) this.checkRemovals(cluster, old, report);
    if (manifestsOf(object).length === 0) return;
    this.checkMark(cluster, old, object, report);
    const editions = manifestsOf(object).map(editionOf);
    for (const edition of editions) {
      const holders = obtain(this.held, edition, () => new Set<string>());
      if (!holders.has(cluster)) this.checkGate(cluster, edition, object, seenAt, report);
      holders.add(cluster);
    }
    const applied = appliedIn(object);
    for (const what of applied ? [...editions, markOf(object).revision] : [])
      obtain(this.appliedAt, `${cluster} ${what}`, () => Number(applied.message) || 0);
  }

  private noteHub(name: string, object: Json) {
    if (name === RELEASE) return void (this.release = releaseOf(object));
    const span = obtain(this.onHub, name, () => ({ from: this.release, until: Infinity }));
    if (!object) span.until = this.release;
  }

  /** An object leaves a cluster only for a revision that lacks it, and that every cluster has applied. */
  private checkRemovals(cluster: string, old: Json, report: Report) {
    const works = [...this.works].flatMap(([id, work]) => (id.startsWith(`${cluster}/`) ? work : []));
    const kept = namesOf(works.flatMap(manifestsOf));
    const release = Math.max(0, ...works.map(releaseIn));
    for (const name of namesOf(manifestsOf(old)).filter((each) => !kept.includes(each))) {
      this.removed.add(`${cluster} ${name}`);
      const { from = -1, until = Infinity } = this.onHub.get(name) ?? {};
      if (from < release && release < until) report('absent', `${name} was removed, though release ${release} has it`);
      const { revision } = markOf(old);
      const behind = STAGED_CLUSTERS.find((each) => !this.hasApplied(each, revision));
      if (behind) report('before its gate', `${name} was removed before ${behind} had applied ${revision}`);
    }
  }

  private noteTargets({ clusters, stable }: Json) {
    for (const [cluster, { revision, decision }] of Object.entries<Json>(clusters))
      obtain(this.targets, `${cluster} ${revision} ${decision}`, () => revision === stable);
  }

  private checkMark(cluster: string, old: Json, work: Json, report: Report) {
    const [was, is] = [markOf(old), markOf(work)];
    const isStable = this.targets.get(`${cluster} ${is.revision} ${is.decision}`);
    if (isStable === undefined)
      report('unrecorded', `no PolicyState has sent it ${is.revision} by decision ${is.decision}`);
    if (is.decision < was.decision) report('went back', `it went from decision ${was.decision} to ${is.decision}`);
    const [from, to] = [releaseIn(old), releaseIn(work)];
    const isRollback =
      isStable &&
      is.decision > was.decision &&
      STAGED_CLUSTERS.every((each) => this.hasApplied(each, `${RELEASE} ${to}`));
    if (to > 0 && to < from && !isRollback)
      report('went back', `it went from release ${from} to ${to}, which is no rollback`);
  }

  private checkGate(cluster: string, edition: string, work: Json, seenAt: number, report: Report) {
    const early = (why: string) => report('before its gate', `it got ${edition} ${why}`);
    const index = STAGES.findIndex(({ clusters }) => clusters.includes(cluster));
    const { name, clusters } = STAGES[index]!;
    const busy = clusters.filter((other) => this.held.get(edition)?.has(other));
    for (const other of [...STAGES.slice(0, index).flatMap((stage) => stage.clusters), ...busy])
      if (!this.hasApplied(other, edition)) early(`before ${other} had applied it`);
    // A write is seen after it was made, so a soak that seems too short was.
    const soakedMs = seenAt - (this.appliedAt.get(`${CANARY} ${edition}`) ?? -Infinity);
    if (index > 0 && soakedMs < SOAK_MS) early(`after a soak of ${soakedMs} ms`);
    if (name === 'production' && !this.approvals.has(`${markOf(work).revision} ${name}`)) early('without an Approval');
  }

  private hasApplied(cluster: string, what: string): boolean {
    return this.appliedAt.has(`${cluster} ${what}`);
  }
}
