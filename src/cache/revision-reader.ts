import { isPossibleName } from '../api/identity.js';
import { REVISION_CHUNKS, REVISIONS, type Revision, type RevisionChunk } from '../api/revision.js';
import { contentOfGroups, decodeGroup, idOfData, idsIn, type Group } from '../model/revision/chunks.js';
import { digestOf, type StoredRevision } from '../model/revision/content.js';
import { chunkName, hasDigest } from '../model/revision/names.js';
import type { Reader } from './reader.js';

/** The hub has answered, and does not hold the revision whole. */
export interface LostRevision {
  /** A sentence that names the revision and the cause. */
  readonly lost: string;
}

/**
 * Reads a revision consistently, and checks it against its digests. It rejects if the hub refuses or does not answer.
 * `groups` is for a caller that reads several revisions of one policy: what is in there is not read again.
 */
export async function readRevision(
  reader: Pick<Reader, 'get'>,
  name: string,
  groups = new Map<string, Group>(),
): Promise<StoredRevision | LostRevision> {
  const revision = isPossibleName(name) ? await reader.get<Revision>(REVISIONS, { name }) : undefined;
  if (revision === undefined) return { lost: `Revision ${name} does not exist.` };
  const { policy, number, digest, hub, chunks } = revision.spec;
  const readGroup = async (item: string): Promise<Group | string> => {
    const ids = idsIn([item]);
    const at = ids.map((id) => ({ name: chunkName(policy, id) }));
    const found = await Promise.all(at.map((each) => reader.get<RevisionChunk>(REVISION_CHUNKS, each, { bulk: true })));
    const pieces = found.map((chunk) => chunk?.spec.data ?? '');
    const bad = pieces.findIndex((piece, index) => idOfData(piece) !== ids[index]);
    if (bad >= 0) return `its RevisionChunk ${at[bad]?.name} ${found[bad] ? 'has been changed' : 'does not exist'}`;
    try {
      const group = decodeGroup(pieces);
      groups.set(item, group);
      return group;
    } catch {
      return `its RevisionChunk ${at[0]?.name} cannot be decoded`;
    }
  };
  const read = await Promise.all(chunks.map(async (item) => groups.get(item) ?? readGroup(item)));
  const fault = read.find((group) => typeof group === 'string');
  const content = fault === undefined ? contentOfGroups(read as Group[]) : undefined;
  if (content && digestOf(content) === digest && hasDigest(name, digest))
    return { ...content, name, number, digest, hub, chunks };
  return { lost: `Revision ${name} is damaged: ${fault ?? 'its content does not match its digest'}.` };
}
