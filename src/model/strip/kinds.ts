import type { KubeObject } from '../../api/object.js';
import {
  authorOf,
  dropAnnotations,
  dropLabels,
  fieldsOf,
  filledInByHub,
  itemsOf,
  without,
  withoutItems,
  type Draft,
  type KindRule,
} from './fields.js';
import { stripPod } from './pod.js';

const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';
const JOB_UID_LABELS = ['controller-uid', 'batch.kubernetes.io/controller-uid'];
// Generated suffixes have no vowels, which tells them from a word such as "admin".
const GENERATED_TOKEN_NAME = /-token-[bcdfghjklmnpqrstvwxz2456789]{5}$/;

/** What the hub's server and controllers fill in, by `group/Kind`. */
export const KIND_RULES: ReadonlyMap<string, KindRule> = new Map([
  ['/Namespace', stripNamespace],
  ['/PersistentVolume', stripVolume],
  ['/PersistentVolumeClaim', stripClaim],
  ['/Pod', stripPod],
  ['/Secret', stripSecret],
  ['/Service', stripService],
  ['/ServiceAccount', stripServiceAccount],
  ['apps/DaemonSet', stripDaemonSet],
  ['apps/Deployment', stripRolloutNotes],
  ['apps/ReplicaSet', stripRolloutNotes],
  ['batch/Job', stripJob],
  ['networking.k8s.io/Ingress', stripIngress],
  ['rbac.authorization.k8s.io/ClusterRole', stripClusterRole],
]);

function stripNamespace(draft: Draft): void {
  dropLabels(draft, ['kubernetes.io/metadata.name']);
  const { finalizers = [], ...others } = fieldsOf(draft.spec) as { finalizers?: string[] };
  const chosen = finalizers.filter((finalizer) => finalizer !== 'kubernetes');
  if (chosen.length > 0) draft.spec = { ...others, finalizers: chosen };
  else if (Object.keys(others).length > 0) draft.spec = others;
  else delete draft.spec;
}

function stripVolume(draft: Draft, volume: KubeObject): void {
  const spec = fieldsOf(draft.spec);
  if (volume.metadata.annotations?.[BOUND_BY_CONTROLLER] !== undefined) draft.spec = without(spec, ['claimRef']);
  else if (spec.claimRef) draft.spec = { ...spec, claimRef: without(spec.claimRef, ['uid', 'resourceVersion']) };
  dropAnnotations(draft, [BOUND_BY_CONTROLLER, 'pv.kubernetes.io/migrated-to']);
}

function stripClaim(draft: Draft, claim: KubeObject): void {
  const annotations = Object.keys(claim.metadata.annotations ?? {});
  const filledIn = filledInByHub(claim, ['volumeName', 'storageClassName']);
  draft.spec = without(draft.spec, annotations.includes(BOUND_BY_CONTROLLER) ? [...filledIn, 'volumeName'] : filledIn);
  dropAnnotations(draft, [
    ...annotations.filter((key) => key.startsWith('pv.kubernetes.io/')),
    'volume.beta.kubernetes.io/storage-provisioner',
    'volume.kubernetes.io/selected-node',
    'volume.kubernetes.io/storage-provisioner',
    'volume.kubernetes.io/storage-resizer',
  ]);
}

/** The token is a credential for the hub. Each member fills in its own. */
function stripSecret(draft: Draft): void {
  if (draft.type !== 'kubernetes.io/service-account-token') return;
  const data = without(draft.data, ['token', 'ca.crt', 'namespace']);
  if (Object.keys(data).length > 0) draft.data = data;
  else delete draft.data;
  dropAnnotations(draft, ['kubernetes.io/service-account.uid']);
  dropLabels(draft, ['kubernetes.io/legacy-token-last-used', 'kubernetes.io/legacy-token-invalid-since']);
}

/** An address or port of unknown origin counts as allocated: a member may be unable to give the same one. */
function stripService(draft: Draft, service: KubeObject): void {
  const addresses = fieldsOf(draft.spec).clusterIP === 'None' ? [] : ['clusterIP', 'clusterIPs'];
  const allocated = [...addresses, 'ipFamilies', 'ipFamilyPolicy', 'healthCheckNodePort'].filter(
    (field) => authorOf(service, 'spec', field) !== 'user',
  );
  // A Service that has become an ExternalName still stores this, though a new one would not.
  const leftOver = fieldsOf(draft.spec).type === 'ExternalName' ? ['internalTrafficPolicy'] : [];
  const spec = without(draft.spec, [...allocated, ...leftOver]);
  if (spec.ports && service.metadata.annotations?.['control.kubestellar.io/preserve'] !== 'nodeport') {
    spec.ports = itemsOf(spec.ports).map((port) => {
      const author = authorOf(service, 'spec', 'ports', { port: port.port, protocol: port.protocol }, 'nodePort');
      return author === 'user' ? port : without(port, ['nodePort']);
    });
  }
  draft.spec = spec;
}

function stripServiceAccount(draft: Draft): void {
  const { secrets } = withoutItems(draft, 'secrets', ({ name }) => GENERATED_TOKEN_NAME.test(String(name)));
  if (secrets === undefined) delete draft.secrets;
  else draft.secrets = secrets;
}

function stripDaemonSet(draft: Draft): void {
  dropAnnotations(draft, ['deprecated.daemonset.template.generation']);
}

function stripRolloutNotes(draft: Draft): void {
  dropAnnotations(draft, [
    'deployment.kubernetes.io/desired-replicas',
    'deployment.kubernetes.io/max-replicas',
    'deployment.kubernetes.io/revision',
    'deployment.kubernetes.io/revision-history',
  ]);
}

function stripJob(draft: Draft): void {
  dropAnnotations(draft, ['batch.kubernetes.io/job-tracking']);
  // Without `suspend`, a Job can be parked on the hub and still run on the members.
  const spec = without(draft.spec, ['suspend']);
  draft.spec = spec;
  // A manual selector may name the UID labels, and must still match the template.
  if (spec.manualSelector === true) return;
  delete spec.selector;
  dropLabels(draft, JOB_UID_LABELS);
  const template = fieldsOf(spec.template);
  const metadata = fieldsOf(template.metadata);
  spec.template = { ...template, metadata: { ...metadata, labels: without(metadata.labels, JOB_UID_LABELS) } };
}

function stripIngress(draft: Draft, ingress: KubeObject): void {
  draft.spec = without(draft.spec, filledInByHub(ingress, ['ingressClassName']));
}

function stripClusterRole(draft: Draft): void {
  if (draft.aggregationRule) delete draft.rules;
}
