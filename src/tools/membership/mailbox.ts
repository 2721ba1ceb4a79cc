import { INVENTORY, MANAGED_LABEL } from '../../api/marks.js';
import { NAMESPACES, SERVICE_ACCOUNTS, WORKS } from '../../api/well-known.js';
import { contentsOf } from '../../apply/contents.js';
import { Target } from '../../apply/target.js';
import { readMode, releaseMember } from '../../controllers/member/cluster-writer.js';
import { FIELD_MANAGER, type KubeClient } from '../../kube/client.js';
import { messageOf } from '../../kube/errors.js';
import { objectPath } from '../../kube/paths.js';
import { listMetadata, poll, wins } from '../../kube/requests.js';
import { show } from '../../model/object-id.js';
import { parseInventory } from '../../model/work/inventory.js';
import { someOf } from '../../util/text.js';

const RETRY_TIMEOUT_MS = 10_000;

/** What the works' inventories hold, but for objects that are to be kept in any case. */
export async function deliveredTo(its: KubeClient, name: string): Promise<string[]> {
  const works = await listMetadata(its, WORKS, { namespace: name });
  const entries = works.flatMap(({ annotations }) => [...parseInventory(annotations?.[INVENTORY]).values()]);
  const orphans = new Set(entries.filter(({ orphan }) => orphan).map(show));
  return [...new Set(entries.map(show))].filter((object) => !orphans.has(object)).sort();
}

/** Deletes a departed member's works, and nothing on the member. Returns the names of those that stay. */
export async function removeWorks(its: KubeClient, name: string): Promise<string[]> {
  let left: string[] = [];
  let emptyRounds = 0;
  await poll(RETRY_TIMEOUT_MS, async () => {
    if ((await readMode(its, name)) !== 'departing') throw new Error(`${name} has joined again meanwhile, and stays.`);
    const released = await wins(releaseMember(its, name));
    const works = await listMetadata(its, WORKS, { namespace: name });
    left = works.map((work) => work.name);
    for (const work of released ? works : []) {
      if (work.deletionTimestamp === undefined) await wins(its.delete(WORKS, work, work));
    }
    // A controller that has not yet seen the departure writes its works again, so one empty list is not enough.
    emptyRounds = released && works.length === 0 ? emptyRounds + 1 : 0;
    return emptyRounds > 1;
  });
  return left;
}

/** Returns why the namespace stays, if it does. */
export async function removeMailbox(its: KubeClient, name: string): Promise<string | undefined> {
  const mailbox = await its.get(NAMESPACES, { name });
  if (mailbox === undefined || mailbox.metadata.deletionTimestamp !== undefined) return undefined;
  if (!mailbox.metadata.managedFields?.some(({ manager }) => manager === FIELD_MANAGER)) {
    return 'Bindery did not create it';
  }
  try {
    const contents = await contentsOfMailbox(its, name);
    if (contents.length > 0) return `it holds ${someOf(contents)}`;
    const terminating = await its.delete(NAMESPACES, { name }, { uid: mailbox.metadata.uid });
    // A controller manager would have created the default account. Without one, nothing finishes the namespace's
    // deletion, and its name would stay unusable.
    const noControllerManager = (await its.get(SERVICE_ACCOUNTS, { namespace: name, name: 'default' })) === undefined;
    if (terminating && noControllerManager && (await contentsOfMailbox(its, name)).length === 0) {
      const body = { ...terminating, spec: { finalizers: [] } };
      await wins(its.request('PUT', `${objectPath(NAMESPACES, { name })}/finalize`, { body }));
    }
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

async function contentsOfMailbox(its: KubeClient, name: string): Promise<string[]> {
  const namespace = { apiVersion: 'v1', kind: NAMESPACES.kind, namespace: '', name };
  return (await contentsOf(new Target(its, MANAGED_LABEL), namespace)).map(show);
}
