import type { KubeObject } from '../api/object.js';
import { isConflict } from '../kube/errors.js';
import { collectionPath, objectPath } from '../kube/paths.js';
import type { Attempt } from './attempt.js';
import { failed, type Step, type Wish } from './goal.js';
import { groupKind, show } from './object-id.js';

/** Deletes an object whose update was refused as invalid, so that the next attempt makes it anew. */
export async function replaceInvalid(
  { goal, target, address, tracker, memory, confirmed, note }: Attempt<Wish>,
  live: KubeObject,
  manifest: object,
  propagationPolicy: string,
): Promise<Step> {
  const { client } = target;
  // A manifest that could not be created either must not cost the object. A Service would clash with its own ports.
  if (groupKind(goal.object) !== '/Service') {
    const trial = { body: manifest, query: { dryRun: 'All' } };
    await client.request('POST', collectionPath(address.type, address.namespace), trial).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  }
  if (!confirmed) return { state: 'confirm' };
  const { uid, resourceVersion } = live.metadata;
  const body = { propagationPolicy, preconditions: { uid, resourceVersion } };
  await client.request('DELETE', objectPath(address.type, address), { body });
  tracker.observe(undefined);
  memory.met = undefined;
  note(`Deleted ${show(goal.object)} to make it anew: its update was refused as invalid`);
  return { state: 'wait', delayMs: 0, result: failed('Waiting', 'it cannot be updated, and is being made anew') };
}
