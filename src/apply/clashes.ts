import type { KubeObject } from '../api/object.js';
import type { ApiError } from '../kube/errors.js';
import { disown, type Attempt } from './attempt.js';
import type { Wish } from './goal.js';
import { childOf, FIELD_MANAGER, otherManagers } from './ownership.js';

/**
 * An apply only adds, so it cannot undo an edit that changed a list item's key (a Service's port) or its one-of (a
 * volume's source): the merged object is invalid. This puts the manifest's items back in place of their namesakes, in
 * the list that the refusal names. Undefined if the refusal is of another kind.
 */
export async function undoClash(
  attempt: Attempt<Wish>,
  manifest: Record<string, unknown>,
  live: KubeObject,
  refusal: ApiError,
): Promise<KubeObject | undefined> {
  const path = /^([\w.]+)\[\d+\]/.exec(refusal.details?.causes?.[0]?.field ?? '')?.[1]?.split('.') ?? [];
  const [wanted, present] = [manifest, live].map((object) => path.reduce(childOf, object));
  if (!Array.isArray(wanted) || !Array.isArray(present) || otherManagers(live, path).length === 0) return undefined;
  const namesakeOf = (item: unknown): unknown =>
    wanted.find((other) => childOf(other, 'name') === childOf(item, 'name'));
  const mended = present.map((item: unknown) => namesakeOf(item) ?? item);
  const patch = path.reduceRight<unknown>((inner, field) => ({ [field]: inner }), mended) as object;

  const { target, address } = attempt;
  const metadata = { uid: live.metadata.uid, resourceVersion: live.metadata.resourceVersion };
  const patched = await target.client.mergePatch(address.type, address, { ...patch, metadata });
  // The patch now shares these fields, which would keep a later apply from removing them.
  return disown(attempt, patched, FIELD_MANAGER);
}
