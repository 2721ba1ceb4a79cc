import { ENVELOPES } from '../../api/envelope.js';
import { groupOf } from '../../api/identity.js';
import { KIND_PROFILES } from '../../api/kind-profile.js';
import { LAST_APPLIED } from '../../api/marks.js';
import type { KubeObject, OwnerReference, ResourceType } from '../../api/object.js';
import { OVERRIDES } from '../../api/override.js';
import { POLICY_STATES, type PolicyState, type RolloutPhase } from '../../api/policy-state.js';
import { REVISION_CHUNKS, REVISIONS } from '../../api/revision.js';
import { APPROVALS, ROLLOUT_STRATEGIES } from '../../api/rollout.js';
import { BINDINGS, CLUSTERS, COLLECTORS, POLICIES, TRANSFORMS, WORKS } from '../../api/well-known.js';
import { isHubGroup, isHubType } from '../../model/catalog.js';
import { CRD_KIND, groupKind, NAMESPACE_KIND } from '../../model/object-id.js';
import { infoOf } from '../../model/object-info.js';
import { owningPolicy } from '../../model/policy/binding-spec.js';
import { isMadeByEachCluster } from '../../model/policy/own-objects.js';
import { vanishedStrategies } from '../../model/policy/strategies.js';
import { fieldsOf, itemsOf } from '../../model/strip/fields.js';
import { stripForDelivery } from '../../model/strip/strip.js';

export type Omission = 'terminating' | 'madeAgain';

const FAILED_PHASES: readonly RolloutPhase[] = ['Halted', 'RollingBack', 'RolledBack'];

/** The types of Bindery's that no policy selects, and that hold what nothing else could make again. */
export const OWN_TYPES: readonly ResourceType[] = [
  ...[POLICIES, BINDINGS, TRANSFORMS, COLLECTORS, ENVELOPES, KIND_PROFILES, OVERRIDES],
  ...[ROLLOUT_STRATEGIES, APPROVALS, POLICY_STATES, REVISIONS, REVISION_CHUNKS],
  ...[CLUSTERS, WORKS],
];

const WORKLOAD_GROUPS = ['', 'apps', 'batch'];
const MADE_BY_WORKLOADS = ['/Pod', 'apps/ReplicaSet', 'apps/ControllerRevision', 'batch/Job'];
// A new hub may never make its own, or not with what the user added.
const WORTH_KEEPING = ['/ServiceAccount', '/Secret', CRD_KIND];
// Which of their fields the old hub filled in can be told only from managedFields.
const FILLED_IN = ['/Service', '/PersistentVolumeClaim', '/Pod', 'networking.k8s.io/Ingress'];

/** In order of creation. Whatever is not named comes with `*`. */
const STAGES: readonly (readonly string[])[] = [
  [NAMESPACE_KIND, CRD_KIND],
  // Admission looks these up.
  ['/ServiceAccount', 'scheduling.k8s.io/PriorityClass', 'node.k8s.io/RuntimeClass'],
  ['rbac.authorization.k8s.io/Role', 'rbac.authorization.k8s.io/ClusterRole', 'pinned Service'],
  ['*'],
  // These act on the others, and would take a missing one for removed.
  [`${POLICIES.group}/BindingPolicy`, `${BINDINGS.group}/Binding`, 'resources.gardener.cloud/ManagedResource'],
  // An Approval that is older than its policy is taken for an earlier policy's.
  [`${APPROVALS.group}/${APPROVALS.kind}`],
  // These would change or refuse objects that were admitted before them.
  [
    ...['/LimitRange', '/ResourceQuota'],
    ...['storage.k8s.io/StorageClass', 'networking.k8s.io/IngressClass'],
    'admissionregistration.k8s.io',
  ],
];

/** Why an object is not imported, if it is not. `type` is undefined if the new hub does not serve it. */
export function omissionOf(saved: KubeObject, type: ResourceType | undefined): Omission | undefined {
  if (isMadeAgain(saved, type)) return 'madeAgain';
  return saved.metadata.deletionTimestamp ? 'terminating' : undefined;
}

export function stageOf(saved: KubeObject): number {
  // An address or port that the user chose must be taken before the server gives it to another Service.
  const key = groupKind(saved) === '/Service' && isPinned(saved) ? 'pinned Service' : groupKind(saved);
  const named = STAGES.findIndex((kinds) => kinds.includes(key) || kinds.includes(groupOf(saved.apiVersion)));
  return named === -1 ? STAGES.findIndex((kinds) => kinds.includes('*')) : named;
}

/** What to create: the object without what the old hub assigned, so that members are sent the same as before. */
export function bodyOf(saved: KubeObject, ownerReferences: readonly OwnerReference[]): object {
  const body = stripForDelivery(forNewHub(saved, ownerReferences));
  const metadata = fieldsOf(body.metadata);
  const { finalizers, annotations } = saved.metadata;
  // Members are not sent these two, but the hub needs them: for `kubectl apply`, and to keep a Job parked.
  const suspend = groupKind(saved) === 'batch/Job' ? fieldsOf(saved.spec).suspend : undefined;
  // A create cannot set the status that keeps such a policy frozen, but an empty annotation freezes it too.
  const vanished = groupKind(saved) === `${POLICIES.group}/${POLICIES.kind}` ? vanishedStrategies(saved) : [];
  const emptied = Object.fromEntries(vanished.map((key) => [key, '']));
  const allAnnotations = { ...fieldsOf(metadata.annotations), ...emptied, [LAST_APPLIED]: annotations?.[LAST_APPLIED] };
  return {
    ...body,
    ...(suspend === undefined ? {} : { spec: { ...fieldsOf(body.spec), suspend } }),
    metadata: { ...metadata, annotations: allAnnotations, finalizers, ownerReferences },
  };
}

/**
 * A PolicyState counts only for the policy whose UID it records, and an import gives that policy a new one. With their
 * new UIDs the objects also make a new revision, which would send out again what had failed or been undone.
 */
export function forNewHub(saved: KubeObject, owners: readonly OwnerReference[] = []): KubeObject {
  if (groupKind(saved) !== `${POLICY_STATES.group}/${POLICY_STATES.kind}`) return saved;
  const { spec } = saved as PolicyState;
  const before = saved.metadata.ownerReferences?.find(({ uid }) => uid === spec?.policyUid);
  const owner = owners.find(({ kind, name }) => kind === before?.kind && name === before.name);
  if (owner === undefined) return saved;
  const { rollout } = spec ?? {};
  const pause = rollout && (rollout.pinned || FAILED_PHASES.includes(rollout.phase));
  return { ...saved, spec: { ...spec, policyUid: owner.uid, ...(pause && { rollout: { ...rollout, paused: true } }) } };
}

/** The part of its status that is a record of Bindery's, and cannot be observed again. */
export function recordedStatusOf(saved: KubeObject): object | undefined {
  const status = fieldsOf(saved.status);
  if (groupKind(saved) === 'core.gardener.cloud/ControllerInstallation') return saved.status ? status : undefined;
  const isResource = groupKind(saved) === 'resources.gardener.cloud/ManagedResource';
  return isResource && status.resources ? { resources: status.resources } : undefined;
}

export function lacksFieldOwners(saved: KubeObject): boolean {
  return FILLED_IN.includes(groupKind(saved)) && Boolean(saved.metadata.uid) && !saved.metadata.managedFields;
}

function isMadeAgain(saved: KubeObject, type: ResourceType | undefined): boolean {
  const key = groupKind(saved);
  const { metadata } = saved;
  if (key === `${BINDINGS.group}/${BINDINGS.kind}`) return owningPolicy(metadata) !== undefined;
  if (OWN_TYPES.some(({ group, kind }) => key === `${group}/${kind}`)) return false;
  if (isHubGroup(groupOf(saved.apiVersion)) || key === 'certificates.k8s.io/CertificateSigningRequest') return true;
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  if (controller && MADE_BY_WORKLOADS.includes(key) && WORKLOAD_GROUPS.includes(groupOf(controller.apiVersion))) {
    return true;
  }
  if (type === undefined || WORTH_KEEPING.includes(key)) return false;
  return isHubType(type) || isMadeByEachCluster(infoOf(type, metadata));
}

function isPinned(service: KubeObject): boolean {
  const { clusterIP, healthCheckNodePort, ports } = fieldsOf(stripForDelivery(service).spec);
  return Boolean(clusterIP ?? healthCheckNodePort) || itemsOf(ports).some(({ nodePort }) => nodePort);
}
