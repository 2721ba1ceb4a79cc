import type { KubeObject, ObjectName, ResourceType } from '../api/object.js';
import { NAMESPACES } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import { ApiError, isConflict, isNotFound } from '../kube/errors.js';
import { compareRevisions } from '../kube/revision.js';
import { LostRace, type Task } from '../runtime/task.js';
import type { Cached, Lister } from './cache.js';

/**
 * Awaits a conditional write and puts its result in the cache, so that the next decision need not wait for the watch.
 * If it lost a race, the winner's version is read instead. `base` is the version that it was computed from.
 */
export async function writeThrough<T extends Cached>(
  cache: Lister<T>,
  at: ObjectName,
  base: T | undefined,
  write: Promise<KubeObject | undefined>,
  belongs: (object: KubeObject) => boolean = () => true,
): Promise<KubeObject | undefined> {
  const record = (object: KubeObject | undefined): void => {
    if (object !== undefined && belongs(object) && !isReleased(object)) cache.observe(object);
    else if (base !== undefined) cache.forget(base);
  };
  try {
    const written = await write;
    record(written);
    return written;
  } catch (error) {
    if (!isConflict(error) && !(isNotFound(error) && base !== undefined)) throw error;
    const winner = await cache.source.client.get(cache.source.type, at);
    if (winner && base && compareRevisions(winner.metadata.resourceVersion, base.resourceVersion) < 0) {
      cache.refresher?.relist();
    }
    record(winner);
    throw new LostRace(winner);
  }
}

/**
 * Runs a write of an object that is at version `before`. If it is still at that version afterwards, the server has
 * pruned or undone the whole write. Trying again at once would spin, so the task backs off.
 */
export function runWrite(
  task: Task,
  write: Promise<KubeObject | undefined>,
  before: string | undefined,
  onWritten?: () => void,
): void {
  task.run(write, (written) => {
    if (written && written.metadata.resourceVersion === before) task.backOff();
    else onWritten?.();
  });
}

/** For a namespace that is Bindery's to make. */
export async function createWithNamespace(
  client: KubeClient,
  type: ResourceType,
  namespace: string,
  body: object | string,
): Promise<KubeObject> {
  try {
    return await client.create(type, namespace, body);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404 && error.details?.kind === 'namespaces')) throw error;
  }
  try {
    await client.create(NAMESPACES, undefined, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
  return client.create(type, namespace, body);
}

// The reply to the write that takes off the last finalizer is the object as it last was.
function isReleased({ metadata }: KubeObject): boolean {
  return metadata.deletionTimestamp !== undefined && !metadata.finalizers?.length;
}
