import { isPossibleName, refTo, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import { CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS } from '../../api/well-known.js';
import type { Gap } from '../../model/dependencies.js';
import { isMadeByEachCluster } from '../../model/policy/own-objects.js';
import { referencesByProfile } from '../../model/profile/dependencies.js';
import { isUnanswered, type Profile, type ProfileLookup } from '../../model/profile/profile.js';
import type { Manifest } from '../../model/work/manifest.js';
import { unpacker } from '../../model/work/packed.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import { parseJson, type Fields } from '../../util/json.js';

export interface Reference {
  readonly ref: ObjectRef;
  readonly optional: boolean;
}

/** With a `gap`, the object may refer to more than `references`. */
export interface Found {
  readonly references: readonly Reference[];
  readonly gap?: Gap;
}

/** A name as a manifest has it, which may be anything. */
interface Mention {
  readonly type: GroupResource;
  readonly name: unknown;
  readonly optional: boolean;
}

const CLAIMS = { group: '', resource: 'persistentvolumeclaims' };
const POD_TEMPLATE = ['spec', 'template', 'spec'];

/** Where each volume driver names its Secret. */
const VOLUME_SECRETS = [
  ['azureFile', 'secretName'],
  ['csi', 'nodePublishSecretRef', 'name'],
  ...['cephfs', 'cinder', 'flexVolume', 'iscsi', 'rbd', 'scaleIO', 'storageos'].map((of) => [of, 'secretRef', 'name']),
];

const podAt = (path: readonly string[]) => (object: Fields) => inPod(valueAt(object, path));

const BUILT_IN = new Map<string, (object: Fields) => Mention[]>([
  ['pods', podAt(['spec'])],
  ['replicationcontrollers', podAt(POD_TEMPLATE)],
  ['deployments.apps', podAt(POD_TEMPLATE)],
  ['replicasets.apps', podAt(POD_TEMPLATE)],
  ['daemonsets.apps', podAt(POD_TEMPLATE)],
  ['statefulsets.apps', inStatefulSet],
  ['jobs.batch', podAt(POD_TEMPLATE)],
  ['cronjobs.batch', podAt(['spec', 'jobTemplate', ...POD_TEMPLATE])],
  ['serviceaccounts', pullSecretsOf],
  ['ingresses.networking.k8s.io', (ingress) => listAt(ingress, 'spec', 'tls').map(named(SECRETS, 'secretName'))],
]);

const NONE: Found = { references: [] };
const known = new WeakMap<Manifest, { key: string; profile: Profile | undefined; found: Found }>();

/** False if it is certain that no object of the type refers to another, so that its body need not be read. */
export function mayRefer(type: GroupResource, profiles: Pick<ProfileLookup, 'profileFor'>): boolean {
  if (BUILT_IN.has(typeKey(type))) return true;
  const profile = profiles.profileFor(type);
  return isUnanswered(profile) || (profile?.dependencies.length ?? 0) > 0;
}

/** What the manifest of `user` refers to in its namespace, each object once, less what each cluster makes for itself. */
export function referencesOf(user: ObjectRef, manifest: Manifest, profiles: Pick<ProfileLookup, 'profileFor'>): Found {
  if (user.namespace === '' || !mayRefer(user, profiles)) return NONE;
  const answer = profiles.profileFor(user);
  const profile = isUnanswered(answer) ? undefined : answer;
  let last = known.get(manifest);
  if (last?.key !== user.key || last.profile !== profile) {
    known.set(manifest, (last = { key: user.key, profile, found: read(user, manifest, profile) }));
  }
  if (!isUnanswered(answer)) return last.found;
  return {
    ...last.found,
    gap: { verdict: answer.reason === 'Checking' ? 'unknown' : 'broken', message: answer.message },
  };
}

function read(user: ObjectRef, manifest: Manifest, profile: Profile | undefined): Found {
  const object = manifest.packed ? unpacker(manifest, new Map())?.() : (parseJson(manifest.text) as Fields);
  if (object === undefined) return { references: [], gap: { verdict: 'broken', message: 'it is split into parts' } };
  const ofProfile = profile ? referencesByProfile(object, profile) : [];
  const mentions = [...(BUILT_IN.get(typeKey(user))?.(object) ?? []), ...(Array.isArray(ofProfile) ? ofProfile : [])];
  const byKey = new Map<string, Reference>();
  for (const { type, name, optional } of mentions) {
    if (typeof name !== 'string' || !isPossibleName(name)) continue;
    const ref = refTo(type, user.namespace, name);
    if (ref.key === user.key || isMadeByEachCluster({ ...ref, labels: {}, serviceAccountToken: false })) continue;
    byKey.set(ref.key, { ref, optional: optional && (byKey.get(ref.key)?.optional ?? true) });
  }
  const references = [...byKey.values()];
  return typeof ofProfile === 'string'
    ? { references, gap: { verdict: 'broken', message: ofProfile } }
    : { references };
}

function inPod(spec: unknown, volumes = listAt(spec, 'volumes')): Mention[] {
  const containers = ['initContainers', 'containers', 'ephemeralContainers'].flatMap((field) => listAt(spec, field));
  const sources = containers.flatMap((container) => listAt(container, 'envFrom'));
  const variables = containers.flatMap((container) => listAt(container, 'env'));
  const projections = volumes.flatMap((volume) => listAt(volume, 'projected', 'sources'));
  return [
    ...sources.map(named(CONFIG_MAPS, 'configMapRef', 'name')),
    ...sources.map(named(SECRETS, 'secretRef', 'name')),
    ...variables.map(named(CONFIG_MAPS, 'valueFrom', 'configMapKeyRef', 'name')),
    ...variables.map(named(SECRETS, 'valueFrom', 'secretKeyRef', 'name')),
    ...[...volumes, ...projections].map(named(CONFIG_MAPS, 'configMap', 'name')),
    ...volumes.map(named(SECRETS, 'secret', 'secretName')),
    ...projections.map(named(SECRETS, 'secret', 'name')),
    ...VOLUME_SECRETS.flatMap((path) => volumes.map(named(SECRETS, ...path))),
    ...volumes.map(named(CLAIMS, 'persistentVolumeClaim', 'claimName')),
    ...pullSecretsOf(spec),
    named(SERVICE_ACCOUNTS, valueAt(spec, ['serviceAccountName']) ? 'serviceAccountName' : 'serviceAccount')(spec),
  ];
}

/** A claim template replaces the volume of its name with a claim that the member makes. */
function inStatefulSet(set: Fields): Mention[] {
  const templates = listAt(set, 'spec', 'volumeClaimTemplates').map((each) => valueAt(each, ['metadata', 'name']));
  const spec = valueAt(set, POD_TEMPLATE);
  const volumes = listAt(spec, 'volumes').filter(({ name }) => !templates.includes(name));
  return inPod(spec, volumes).filter(({ type, name }) => type !== CLAIMS || !templates.includes(name));
}

function pullSecretsOf(holder: unknown): Mention[] {
  return listAt(holder, 'imagePullSecrets').map(named(SECRETS, 'name'));
}

/** Reads the name at this path. Where Kubernetes has an `optional`, it is beside the name. */
function named(type: GroupResource, ...path: string[]): (holder: unknown) => Mention {
  return (holder) => ({
    type,
    name: valueAt(holder, path),
    optional: valueAt(holder, [...path.slice(0, -1), 'optional']) === true,
  });
}

function listAt(holder: unknown, ...path: string[]): Fields[] {
  return recordsIn(valueAt(holder, path));
}
