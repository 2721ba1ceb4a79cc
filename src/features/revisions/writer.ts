import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { apiVersionOf } from '../../api/identity.js';
import type { ResourceType } from '../../api/object.js';
import { REUSED_BY, REVISION_CHUNKS, REVISIONS, type RevisionChunk } from '../../api/revision.js';
import { ignoring } from '../../kube/errors.js';
import { encodeContent, idsIn } from '../../model/revision/chunks.js';
import { digestOf, type RevisionContent, type StoredRevision } from '../../model/revision/content.js';
import { chunkName, revisionName } from '../../model/revision/names.js';
import { newestOf, type RevisionInfo } from './caches.js';
import type { RevisionDependencies } from './dependencies.js';
import { marksFor } from './lists.js';

const WRITES_IN_FLIGHT = 6;

export interface Cut {
  readonly content: RevisionContent;
  /** The policy's revisions, from a list that began before the content was confirmed. */
  readonly existing: readonly RevisionInfo[];
  /** The highest number that the PolicyState or a work names. */
  readonly floor: number;
  /** The newest revision, if it is whole. Its chunks are not written again. */
  readonly newest: StoredRevision | undefined;
}

/**
 * Stores the content as the policy's newest revision, and resolves to its name.
 *
 * A collector lists the chunks, then the Revisions, and deletes the chunks that none names, each on condition of its
 * version. So the Revision is created first, and then each chunk is created or written to. A collector that has missed
 * the Revision listed the chunks before that, and its deletion either meets a conflict or comes before the creation.
 */
export async function writeRevision(deps: RevisionDependencies, cut: Cut): Promise<string> {
  const { wds, name: policy, identity: hub, revisions } = deps;
  const { content, existing, floor, newest } = cut;
  const { chunks, data } = encodeContent(content);
  const digest = digestOf(content);
  const highest = newestOf(existing);
  const unfinished = highest.find(
    (each) => each.number >= floor && each.digest === digest && isDeepStrictEqual(each.chunks, chunks),
  );
  const number = unfinished?.number ?? Math.max(floor, highest[0]?.number ?? 0) + 1;
  const name = revisionName(policy, number, digest);
  const spec = { policy, number, digest, hub, objects: content.objects.size, chunks };
  if (!unfinished) revisions.observe(await wds.create(REVISIONS, undefined, bodyOf(REVISIONS, policy, name, spec)));
  const present = new Set(idsIn(newest?.chunks ?? []));
  const missing = [...data].filter(([id]) => !present.has(id));
  await pLimit(WRITES_IN_FLIGHT).map(missing, ([id, text]) => writeChunk(deps, chunkName(policy, id), text, name));
  return name;
}

async function writeChunk(deps: RevisionDependencies, name: string, data: string, revision: string): Promise<void> {
  const { wds } = deps;
  const create = (): Promise<unknown> =>
    wds.create(REVISION_CHUNKS, undefined, bodyOf(REVISION_CHUNKS, deps.name, name, { data }));
  if (await create().catch(ignoring(409))) return;
  const patch = { metadata: { annotations: { [REUSED_BY]: revision } } };
  const found = await wds.mergePatch<RevisionChunk>(REVISION_CHUNKS, { name }, patch).catch(ignoring(404));
  if (found?.spec.data === data) return;
  // Its data is not what its name says, so it is of no use to any revision.
  if (found) await wds.delete(REVISION_CHUNKS, { name }, found.metadata).catch(ignoring(404));
  await create();
}

function bodyOf(type: ResourceType, policy: string, name: string, spec: object): object {
  return { apiVersion: apiVersionOf(type), kind: type.kind, metadata: { name, ...marksFor(policy) }, spec };
}
