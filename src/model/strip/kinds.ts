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
  type KindRule,
  type Stripped,
} from './fields.js';
import { stripPod } from './pod.js';

const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';
const JOB_UID_LABELS = ['controller-uid', 'batch.kubernetes.io/controller-uid'];
// Generated suffixes have no vowels, which tells them from a word such as "admin".
const GENERATED_TOKEN_NAME = /-token-[bcdfghjklmnpqrstvwxz2456789]{5}$/;

/** What the hub's server and controllers fill in, by `group/Kind`. */
export const KIND_RULES: ReadonlyMap<string, KindRule> = new Map<string, KindRule>([
  ['/Namespace', stripNamespace],
  ['/PersistentVolume', stripVolume],
  ['/PersistentVolumeClaim', stripClaim],
  ['/Pod', stripPod],
  ['/Secret', stripSecret],
  ['/Service', stripService],
  ['/ServiceAccount', stripServiceAccount],
  ['apps/DaemonSet', (copy) => dropAnnotations(copy, ['deprecated.daemonset.template.generation'])],
  ['apps/Deployment', stripRolloutNotes],
  ['apps/ReplicaSet', stripRolloutNotes],
  ['batch/Job', stripJob],
  ['networking.k8s.io/Ingress', stripIngress],
  ['rbac.authorization.k8s.io/ClusterRole', stripClusterRole],
]);

function stripNamespace(copy: Stripped): void {
  dropLabels(copy, ['kubernetes.io/metadata.name']);
  const { finalizers = [], ...others } = fieldsOf(copy.spec) as { finalizers?: string[] };
  const chosen = finalizers.filter((finalizer) => finalizer !== 'kubernetes');
  if (chosen.length > 0) copy.spec = { ...others, finalizers: chosen };
  else if (Object.keys(others).length > 0) copy.spec = others;
  else delete copy.spec;
}

function stripVolume(copy: Stripped, volume: KubeObject): void {
  const spec = fieldsOf(copy.spec);
  if (volume.metadata.annotations?.[BOUND_BY_CONTROLLER] !== undefined) copy.spec = without(spec, ['claimRef']);
  else if (spec.claimRef) copy.spec = { ...spec, claimRef: without(spec.claimRef, ['uid', 'resourceVersion']) };
  dropAnnotations(copy, [BOUND_BY_CONTROLLER, 'pv.kubernetes.io/migrated-to']);
}

function stripClaim(copy: Stripped, claim: KubeObject): void {
  const annotations = Object.keys(claim.metadata.annotations ?? {});
  const filledIn = filledInByHub(claim, ['volumeName', 'storageClassName']);
  copy.spec = without(copy.spec, annotations.includes(BOUND_BY_CONTROLLER) ? [...filledIn, 'volumeName'] : filledIn);
  dropAnnotations(copy, [
    ...annotations.filter((key) => key.startsWith('pv.kubernetes.io/')),
    'volume.beta.kubernetes.io/storage-provisioner',
    'volume.kubernetes.io/selected-node',
    'volume.kubernetes.io/storage-provisioner',
    'volume.kubernetes.io/storage-resizer',
  ]);
}

/** The token is a credential for the hub. Each member fills in its own. */
function stripSecret(copy: Stripped): void {
  if (copy.type !== 'kubernetes.io/service-account-token') return;
  const data = without(copy.data, ['token', 'ca.crt', 'namespace']);
  if (Object.keys(data).length > 0) copy.data = data;
  else delete copy.data;
  dropAnnotations(copy, ['kubernetes.io/service-account.uid']);
  dropLabels(copy, ['kubernetes.io/legacy-token-last-used', 'kubernetes.io/legacy-token-invalid-since']);
}

/** An address or port of unknown origin counts as allocated: a member may be unable to give the same one. */
function stripService(copy: Stripped, service: KubeObject): void {
  const addresses = fieldsOf(copy.spec).clusterIP === 'None' ? [] : ['clusterIP', 'clusterIPs'];
  const allocated = [...addresses, 'ipFamilies', 'ipFamilyPolicy', 'healthCheckNodePort'].filter(
    (field) => authorOf(service, 'spec', field) !== 'user',
  );
  // A Service that has become an ExternalName still stores this, though a new one would not.
  const leftOver = fieldsOf(copy.spec).type === 'ExternalName' ? ['internalTrafficPolicy'] : [];
  const spec = without(copy.spec, [...allocated, ...leftOver]);
  if (spec.ports && service.metadata.annotations?.['control.kubestellar.io/preserve'] !== 'nodeport') {
    spec.ports = itemsOf(spec.ports).map((port) => {
      const author = authorOf(service, 'spec', 'ports', { port: port.port, protocol: port.protocol }, 'nodePort');
      return author === 'user' ? port : without(port, ['nodePort']);
    });
  }
  copy.spec = spec;
}

function stripServiceAccount(copy: Stripped): void {
  const { secrets } = withoutItems(copy, 'secrets', ({ name }) => GENERATED_TOKEN_NAME.test(String(name)));
  if (secrets === undefined) delete copy.secrets;
  else copy.secrets = secrets;
}

function stripRolloutNotes(copy: Stripped): void {
  dropAnnotations(copy, [
    'deployment.kubernetes.io/desired-replicas',
    'deployment.kubernetes.io/max-replicas',
    'deployment.kubernetes.io/revision',
    'deployment.kubernetes.io/revision-history',
  ]);
}

function stripJob(copy: Stripped): void {
  dropAnnotations(copy, ['batch.kubernetes.io/job-tracking']);
  // Without `suspend`, a Job can be parked on the hub and still run on the members.
  const spec = without(copy.spec, ['suspend']);
  copy.spec = spec;
  // A manual selector may name the UID labels, and must still match the template.
  if (spec.manualSelector === true) return;
  delete spec.selector;
  dropLabels(copy, JOB_UID_LABELS);
  const template = fieldsOf(spec.template);
  const metadata = fieldsOf(template.metadata);
  spec.template = { ...template, metadata: { ...metadata, labels: without(metadata.labels, JOB_UID_LABELS) } };
}

function stripIngress(copy: Stripped, ingress: KubeObject): void {
  copy.spec = without(copy.spec, filledInByHub(ingress, ['ingressClassName']));
}

function stripClusterRole(copy: Stripped): void {
  if (copy.aggregationRule) delete copy.rules;
}
