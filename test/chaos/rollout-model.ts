// The run's staged policy. All that is its own has a name that begins with `staged-`, and only its own rules see that.
import type { Json } from '../support/api.js';
import { annotationOf, manifestsOf, STAGED } from './model.js';

export const STAGED_POLICY = 'staged-app';
export const CANARY = 'staged-canary';
export const SOAK_MS = 400;

/** The first stage soaks, the second is a direct member, and the third needs approval and goes one cluster at a time. */
export const STAGES = [
  { name: 'canary', clusters: [CANARY] },
  { name: 'direct', clusters: ['home'] },
  { name: 'production', clusters: ['staged-east', 'staged-west'] },
];
export const STAGED_CLUSTERS = STAGES.flatMap(({ clusters }) => clusters);

export const STAGED_WORK = `${STAGED}ManifestWork`;
export const STAGED_STATE = `${STAGED}PolicyState`;
export const STAGED_APPROVAL = `${STAGED}Approval`;
export const STAGED_COPY = `${STAGED}Copy`;

/** Each edit gives the one object a higher number. No agent ever applies a bad release. */
export const releaseOf = (object: Json): number => Number(object?.data.release ?? 0);
export const releaseIn = (work: Json): number => releaseOf(manifestsOf(work)[0]);
export const isBad = (work: Json): boolean => manifestsOf(work)[0]?.data.bad === 'yes';
export const markOf = (work: Json): Json => JSON.parse(annotationOf(work, 'bindery.dev/revision') ?? '{}');

/** The condition by which an agent, or a direct member's actor, says that it has applied what the work holds. */
export const appliedIn = ({ metadata, status }: Json): Json =>
  status?.conditions?.find(
    (each: Json) =>
      each.type === 'Applied' && each.status === 'True' && each.observedGeneration === metadata.generation,
  );
