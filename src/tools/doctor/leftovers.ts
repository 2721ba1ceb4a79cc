import { apiVersionOf, typeKey } from '../../api/identity.js';
import { MANAGED_LABEL } from '../../api/marks.js';
import type { KubeObject, ResourceType } from '../../api/object.js';
import { appliedOf } from '../../apply/stamps.js';
import type { KubeClient } from '../../kube/client.js';
import { ApiError, ignoring } from '../../kube/errors.js';
import { isMetricsGroup, isWatchable } from '../../model/catalog.js';
import { idOf, type Named } from '../../model/object-id.js';
import { listAll, type Hub } from './hub.js';
import { readWorks, type WorkSummary } from './works.js';

type Found = Named & { readonly type: ResourceType };

export interface Leftovers {
  readonly objects: readonly Named[];
  /** The types that the account may not list everywhere. They may hold more. */
  readonly unlisted: readonly string[];
  /** Why other lists failed, or an API group did. */
  readonly failures: readonly string[];
}

/** Whether this ITS's Bindery applied the object. A controller may copy an owner's labels and annotations to what it makes. */
export function isAppliedBy(itsIdentity: string, object: KubeObject): boolean {
  const { deletionTimestamp, ownerReferences } = object.metadata;
  const isCopy = ownerReferences?.some(({ controller }) => controller) ?? false;
  return appliedOf(object)?.owner === itsIdentity && !isCopy && deletionTimestamp === undefined;
}

/** The objects on a direct member that carry this hub's marks, and that no work lists. */
export function findLeftovers(hub: Hub, cluster: string): Promise<Leftovers> {
  return hub.members.visit(cluster, async ({ client, catalog }) => {
    const owner = await hub.itsIdentity();
    const works = (await hub.works()).get(cluster) ?? [];
    const namespaces = [...new Set(listedIn(works).flatMap(({ namespace }) => namespace || []))];
    const unlisted: string[] = [];
    const found: Found[] = [];
    const failures = [...catalog.failedGroups]
      .filter(([group]) => !isMetricsGroup(group))
      .map(([group, cause]) => `API group ${group} is unavailable: ${cause}`);
    for (const type of catalog.types.filter(isWatchable)) {
      // A type whose conversion webhook is down must not hide what is left of the others.
      const { items, isWhole } = await listManaged(client, type, namespaces).catch((error: unknown) => {
        if (!(error instanceof ApiError) || error.status === 0) throw error;
        failures.push(error.message);
        return { items: [], isWhole: true };
      });
      if (!isWhole) unlisted.push(typeKey(type));
      for (const { metadata } of items.filter((item) => isAppliedBy(owner, item))) {
        const { namespace = '', name } = metadata;
        found.push({ type, apiVersion: apiVersionOf(type), kind: type.kind, namespace, name });
      }
    }
    const suspects = notIn(works, found);
    if (suspects.length === 0) return { objects: [], unlisted, failures };

    // An object is in an inventory from before it is applied until after it is removed. So one that is on the member
    // both before and after a read of the mailbox that lacks it was not merely arriving or leaving.
    const objects: Named[] = [];
    for (const suspect of notIn((await readWorks(hub.its, cluster)).get(cluster) ?? [], suspects)) {
      const live = await client.get(suspect.type, suspect, { metadataOnly: true });
      if (live && isAppliedBy(owner, live)) objects.push(suspect);
    }
    return { objects, unlisted, failures };
  });
}

function listedIn(works: readonly WorkSummary[]): Named[] {
  return works.flatMap(({ objects, inventory, orphans }) => [...objects, ...inventory, ...orphans]);
}

function notIn(works: readonly WorkSummary[], found: readonly Found[]): Found[] {
  const listed = listedIn(works);
  const ids = new Set(listed.map(idOf));
  // A manifest of a cluster-scoped kind may give a namespace, which means nothing.
  const idsAnywhere = new Set(listed.map((object) => idOf({ ...object, namespace: '' })));
  return found.filter((object) => !(object.type.namespaced ? ids : idsAnywhere).has(idOf(object)));
}

/** An account that may not list the type everywhere is asked in the namespaces that it delivers to. */
async function listManaged(
  client: KubeClient,
  type: ResourceType,
  namespaces: readonly string[],
): Promise<{ items: KubeObject[]; isWhole: boolean }> {
  const list = (namespace?: string): Promise<KubeObject[] | undefined> =>
    listAll(client, type, { namespace, labelSelector: MANAGED_LABEL.join('='), metadataOnly: true }).catch(
      ignoring(403),
    );
  const everywhere = await list();
  if (everywhere) return { items: everywhere, isWhole: true };
  const lists = type.namespaced ? await Promise.all(namespaces.map((namespace) => list(namespace))) : [];
  return { items: lists.flatMap((items) => items ?? []), isWhole: false };
}
