import { createHash } from 'node:crypto';
import { isPossibleName } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import { SECRETS } from '../../api/well-known.js';
import { messageOf } from '../../kube/errors.js';
import { compareRevisions } from '../../kube/revision.js';
import { DecodeError, decodeManifests, newBudget, type DecodedManifest } from '../../kube/yaml/decode.js';
import { compare } from '../../util/collections.js';
import { quote } from '../../util/text.js';
import { isOn, keyOf, MANAGED_RESOURCES, resourceFrom, secretNamesOf, type ManagedResource } from './api.js';
import type { ResourceCaches } from './resource-caches.js';

/** Why a ManagedResource's objects cannot be known. Nothing is applied or pruned meanwhile. */
export class ReconcileError extends Error {
  constructor(
    readonly reason: 'CannotReadSecret' | 'DecodingFailed' | 'ApplyFailed',
    message: string,
    /** It may end with no change to the ManagedResource or its Secrets. */
    readonly transient = false,
  ) {
    super(message);
  }
}

/** Equal for versions of a ManagedResource that ask for the same. */
export function specVersionOf({ metadata }: ManagedResource): string {
  return [metadata.uid, metadata.generation, metadata.deletionTimestamp, isOn(metadata, 'ignore')].join(' ');
}

/** Reads the ManagedResource consistently, and brings the cache up to that read. */
export async function readResource(
  caches: ResourceCaches,
  cached: ManagedResource,
): Promise<ManagedResource | undefined> {
  const cache = caches.cacheOf(cached.key);
  const object = await caches.wds.get(MANAGED_RESOURCES, cached.metadata);
  if (object === undefined) {
    cache?.forget(cached);
    return undefined;
  }
  if (compareRevisions(object.metadata.resourceVersion, cached.resourceVersion) < 0) {
    cache?.refresher?.relist();
    throw new Error('The WDS holds an older version than was seen before, as after a restore; listing again');
  }
  cache?.observe(object);
  return resourceFrom(object);
}

/** Reads its Secrets consistently, in the order of `secretRefs`. */
export async function readSecrets(
  caches: ResourceCaches,
  resource: ManagedResource,
  metadataOnly = false,
): Promise<KubeObject[]> {
  const secrets: KubeObject[] = [];
  for (const name of secretNamesOf(resource)) {
    if (!isPossibleName(name)) {
      throw new ReconcileError(
        'CannotReadSecret',
        `spec.secretRefs has the name ${quote(name)}, which no Secret can have`,
      );
    }
    const address = { namespace: resource.metadata.namespace, name };
    const secret = await caches.wds.get(SECRETS, address, { metadataOnly }).catch((error: unknown) => {
      throw new ReconcileError('CannotReadSecret', messageOf(error), true);
    });
    if (secret === undefined) {
      const fix = 'create it, or drop it from secretRefs';
      throw new ReconcileError('CannotReadSecret', `Secret ${keyOf(address)} does not exist; ${fix}`);
    }
    secrets.push(secret);
  }
  return secrets;
}

export function versionsOf(secrets: readonly KubeObject[]): string {
  return secrets.map(({ metadata }) => metadata.resourceVersion).join();
}

/** Salted with each Secret's UID, so that those who may read only the status cannot test guesses against it. */
export function checksumOf(secrets: readonly KubeObject[]): string {
  const hash = createHash('sha256');
  for (const secret of secrets) hash.update(JSON.stringify([secret.metadata.uid, dataOf(secret)]));
  return hash.digest('hex');
}

/** `where` names a manifest's Secret, key, document and line. */
export async function manifestsIn(secrets: KubeObject[]): Promise<{ manifest: DecodedManifest; where: string }[]> {
  const budget = newBudget();
  const found = [];
  for (const secret of secrets) {
    for (const [key, base64] of dataOf(secret)) {
      const source = `Secret ${keyOf(secret.metadata)}, key ${quote(key)}`;
      const decoded = await decodeManifests(key, Buffer.from(base64, 'base64'), budget).catch((error: unknown) => {
        if (!(error instanceof DecodeError))
          throw new ReconcileError('DecodingFailed', `${source}: it cannot be decoded`);
        throw new ReconcileError('DecodingFailed', `${source}${error.position ? ',' : ':'} ${error.message}`);
      });
      for (const { manifest, document, line } of decoded) {
        found.push({ manifest, where: `${source}, document ${document}, line ${line}` });
      }
    }
  }
  return found;
}

function dataOf({ data }: KubeObject): [string, string][] {
  const entries = Object.entries((data ?? {}) as Record<string, string | null>).sort(([a], [b]) => compare(a, b));
  return entries.map(([key, value]) => [key, value ?? '']);
}
