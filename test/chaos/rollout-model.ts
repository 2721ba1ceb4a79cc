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
export const STAGED_OBJECT = `${STAGED}ConfigMap`;
export const STAGED_BINDING_POLICY = `${STAGED}BindingPolicy`;
export const STAGED_COPY = `${STAGED}Copy`;

/** Each edit gives this object a higher number. The others come and go, and never change. */
export const RELEASE = 'release';
export const releaseOf = (object: Json): number => Number(object?.data.release ?? 0);
const mainIn = (work: Json): Json => manifestsOf(work).find(({ metadata }) => metadata.name === RELEASE);
export const releaseIn = (work: Json): number => releaseOf(mainIn(work));
/** A bad release names the cluster whose agent never applies it. */
export const isBad = (work: Json): boolean => mainIn(work)?.data.bad === work.metadata.namespace;
export const namesOf = (objects: Json[]): string[] => objects.map(({ metadata }) => metadata.name).sort();
export const markOf = (work: Json): Json => JSON.parse(annotationOf(work, 'bindery.dev/revision') ?? '{}');

/** The condition by which an agent, or a direct member's actor, says that it has applied what the work holds. */
export const appliedIn = ({ metadata, status }: Json): Json =>
  status?.conditions?.find(
    (each: Json) =>
      each.type === 'Applied' && each.status === 'True' && each.observedGeneration === metadata.generation,
  );
