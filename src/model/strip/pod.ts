import type { KubeObject } from '../../api/object.js';
import type { Fields } from '../../util/json.js';
import {
  authorOf,
  dropAnnotations,
  fieldsOf,
  filledInByHub,
  itemsOf,
  without,
  withoutItems,
  type Stripped,
} from './fields.js';
import { withoutLabelKeyRequirements } from './label-keys.js';

const SET_BY_ADMISSION_OR_SCHEDULER = [
  'imagePullSecrets',
  'nodeName',
  'nodeSelector',
  'overhead',
  'preemptionPolicy',
  'priority',
  'priorityClassName',
  'tolerations',
];
// The server sets each of these from the other, so on a member the one that was not sent would restore a dropped one.
const ACCOUNT = ['serviceAccount', 'serviceAccountName'];
const LIMIT_RANGER = 'kubernetes.io/limit-ranger';

export function stripPod(copy: Stripped, pod: KubeObject): void {
  const isInjected = ({ name }: Fields): boolean =>
    String(name).startsWith('kube-api-access-') && authorOf(pod, 'spec', 'volumes', { name }) !== 'user';
  const filledIn = filledInByHub(pod, SET_BY_ADMISSION_OR_SCHEDULER);
  if (filledInByHub(pod, ACCOUNT).length === ACCOUNT.length) filledIn.push(...ACCOUNT);
  // No Pod can be created with ephemeral containers.
  const kept = without(copy.spec, [...filledIn, 'ephemeralContainers']);
  const spec = withoutItems(kept, 'volumes', isInjected);
  for (const list of ['initContainers', 'containers']) {
    if (spec[list] === undefined) continue;
    spec[list] = itemsOf(spec[list]).map((container) =>
      withoutDefaultLimits(withoutItems(container, 'volumeMounts', isInjected), list, pod),
    );
  }
  copy.spec = withoutLabelKeyRequirements(spec, pod.metadata.labels ?? {});
  dropAnnotations(copy, [LIMIT_RANGER]);
}

function withoutDefaultLimits(container: Fields, list: string, pod: KubeObject): Fields {
  if (pod.metadata.annotations?.[LIMIT_RANGER] === undefined) return container;
  const resources = without(container.resources, ['limits', 'requests']);
  for (const bound of ['limits', 'requests']) {
    const chosen = Object.entries(fieldsOf(fieldsOf(container.resources)[bound])).filter(
      ([resource]) => authorOf(pod, 'spec', list, { name: container.name }, 'resources', bound, resource) !== 'hub',
    );
    if (chosen.length > 0) resources[bound] = Object.fromEntries(chosen);
  }
  return { ...container, resources };
}
