// The rules for the staged policy. Its gates are judged by the works and the Approvals, whatever its PolicyState claims.
import { obtain } from '../../src/util/collections.js';
import type { Json } from '../support/api.js';
import type { Change, Violation } from './model.js';
import {
  appliedIn,
  CANARY,
  markOf,
  releaseIn,
  releaseOf,
  SOAK_MS,
  STAGED_APPROVAL,
  STAGED_CLUSTERS,
  STAGED_COPY,
  STAGED_STATE,
  STAGED_WORK,
  STAGES,
} from './rollout-model.js';

type Report = (rule: Violation['rule'], text: string) => void;

export class RolloutReplay {
  private readonly works = new Map<string, Json>();
  /** By release, the clusters whose works have held it. */
  private readonly held = new Map<number, Set<string>>();
  /** By cluster and release: when it was first applied, by the clock of the run, which acts as the agent. */
  private readonly appliedAt = new Map<string, number>();
  private readonly approvals = new Set<string>();
  /** By cluster, revision and decision: each target that was ever stored, and whether it was the stable revision. */
  private readonly targets = new Map<string, boolean>();

  constructor(private readonly violations: Violation[]) {}

  step({ kind, id, object, revision, seenAt = Infinity }: Change) {
    const report: Report = (rule, text) => this.violations.push({ rule, text: `revision ${revision}, ${id}: ${text}` });
    const cluster = id.split('/')[0]!;
    if (kind === STAGED_APPROVAL && object) this.approvals.add(`${object.spec.revision} ${object.spec.stage}`);
    if (kind === STAGED_STATE && object) this.noteTargets(object.spec.rollout);
    if (kind === STAGED_COPY && object && !this.held.get(releaseOf(object))?.has(cluster))
      report('before its gate', `the member has release ${releaseOf(object)}, which its works never held`);
    if (kind !== STAGED_WORK) return;
    const old = this.works.get(id);
    if (!object) return void this.works.delete(id);
    this.works.set(id, object);
    const release = releaseIn(object);
    if (release === 0) return;
    this.checkMark(cluster, old, object, report);
    const holders = obtain(this.held, release, () => new Set<string>());
    if (!holders.has(cluster)) this.checkGate(cluster, object, seenAt, report);
    holders.add(cluster);
    const applied = appliedIn(object);
    if (applied) obtain(this.appliedAt, `${cluster} ${release}`, () => Number(applied.message) || 0);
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
      isStable && is.decision > was.decision && STAGED_CLUSTERS.every((each) => this.hasApplied(each, to));
    if (to < from && !isRollback) report('went back', `it went from release ${from} to ${to}, which is no rollback`);
  }

  private checkGate(cluster: string, work: Json, seenAt: number, report: Report) {
    const release = releaseIn(work);
    const early = (why: string) => report('before its gate', `it got release ${release} ${why}`);
    const index = STAGES.findIndex(({ clusters }) => clusters.includes(cluster));
    const { name, clusters } = STAGES[index]!;
    const busy = clusters.filter((other) => this.held.get(release)?.has(other));
    for (const other of [...STAGES.slice(0, index).flatMap((stage) => stage.clusters), ...busy])
      if (!this.hasApplied(other, release)) early(`before ${other} had applied it`);
    // A write is seen after it was made, so a soak that seems too short was.
    const soakedMs = seenAt - (this.appliedAt.get(`${CANARY} ${release}`) ?? -Infinity);
    if (index > 0 && soakedMs < SOAK_MS) early(`after a soak of ${soakedMs} ms`);
    if (name === 'production' && !this.approvals.has(`${markOf(work).revision} ${name}`)) early('without an Approval');
  }

  private hasApplied(cluster: string, release: number): boolean {
    return this.appliedAt.has(`${cluster} ${release}`);
  }
}
