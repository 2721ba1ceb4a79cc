import type { Condition } from '../../api/conditions.js';
import { holdsCrds, type AddonWork } from './addon-work.js';
import type { CoreCaches } from './addons.js';
import { firstProblem } from './workload-state.js';

export function condition(type: string, isTrue: boolean, reason: string, message: string): Condition {
  return { type, status: isTrue ? 'True' : 'False', reason, message };
}

/** The works of one rendering. */
export class Release {
  constructor(readonly works: readonly AddonWork[]) {}

  /** The renderings among these works, the most complete first and then the oldest, so that every replica agrees. */
  static all(works: readonly AddonWork[]): Release[] {
    const living = works.filter((work) => !work.terminating);
    const age = ({ works: own }: Release): string =>
      own.map((work) => `${work.metadata.creationTimestamp} ${work.name}`).sort()[0] ?? '';
    return [...new Set(living.map(({ part }) => part?.rendering))]
      .map((id) => new Release(living.filter(({ part }) => part?.rendering === id)))
      .sort((a, b) => Number(b.complete) - Number(a.complete) || (age(a) < age(b) ? -1 : 1));
  }

  get part(): AddonWork['part'] {
    return this.works[0]?.part;
  }

  get complete(): boolean {
    return this.works.length === this.part?.parts;
  }

  get hasCrds(): boolean {
    return this.works.filter(holdsCrds).length === this.part?.crdParts;
  }

  get crdsApplied(): boolean {
    return this.hasCrds && this.works.filter(holdsCrds).every((work) => work.applied === 'all');
  }

  /** Those of these works whose objects the member would take in place of this rendering's. */
  overruledBy(others: readonly AddonWork[]): AddonWork[] {
    const versionOf = ({ entries }: AddonWork): number => Number(entries[0]?.resourceVersion);
    const own = Math.max(...this.works.map(versionOf));
    return others.filter((work) => versionOf(work) > own);
  }

  get applied(): boolean {
    return this.complete && this.works.every((work) => work.applied === 'all');
  }
}

/** An installation's conditions. `waiting` says what the rest of the chart waits for once its CRDs are applied. */
export function releaseConditions(
  caches: CoreCaches,
  release: Release | undefined,
  crdsApplied: boolean,
  { waiting, unwritten }: { waiting: string | undefined; unwritten: string | undefined },
): Condition[] {
  const [failure] = release?.works.flatMap((work) => work.failures) ?? [];
  const crds = crdsApplied
    ? condition('CRDsApplied', true, 'Applied', 'Its CRDs, if it has any, are applied.')
    : condition('CRDsApplied', false, 'NotApplied', 'Its CRDs are not applied yet.');
  if (!release?.applied) {
    let [reason, message] = ['Installing', 'Its ManifestWorks are not applied yet.'];
    if (failure !== undefined) [reason, message] = ['ApplyFailed', `The member refuses it: ${failure}`];
    else if (unwritten !== undefined) [reason, message] = ['ApplyFailed', `The hub refuses it: ${unwritten}`];
    else if (waiting !== undefined && crdsApplied) [reason, message] = ['WaitingForWorkload', waiting];
    const pending = ['Installed', 'Healthy'].map((type) => condition(type, false, reason, message));
    return [crds, ...pending, condition('Progressing', true, reason, message)];
  }
  const unhealthy = firstProblem(caches, release.works, 'health');
  const rolling = firstProblem(caches, release.works, 'rollout');
  return [
    crds,
    condition('Installed', true, 'InstallationSuccessful', 'Every object of its chart is applied.'),
    unhealthy === undefined
      ? condition('Healthy', true, 'ControllerHealthy', 'Every object of its chart is healthy.')
      : condition('Healthy', false, 'ControllerNotHealthy', `${unhealthy}.`),
    rolling === undefined
      ? condition('Progressing', false, 'ControllerRolledOut', 'It has rolled out.')
      : condition('Progressing', true, 'ControllerNotRolledOut', `${rolling}.`),
  ];
}
