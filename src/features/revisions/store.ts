import type { Caches } from '../../cache/caches.js';
import type { Reader } from '../../cache/reader.js';
import { readRevision } from '../../cache/revision-reader.js';
import { messageOf } from '../../kube/errors.js';
import { idsIn, type Group } from '../../model/revision/chunks.js';
import { deliveredTo, type StoredRevision } from '../../model/revision/content.js';
import { chunkName, isRevisionOf } from '../../model/revision/names.js';
import type { RevisionHead, RevisionSource } from '../../model/rollout/revision-source.js';
import { isSecret } from '../../model/object-info.js';
import { heldRevision } from '../../model/work/rollout-mark.js';
import type { RevisionCaches } from './caches.js';

const RETRY_MS = 2_000;
const STAYS = 'The clusters that are to hold it stay as they are.';

type Problem = { readonly problem: string; readonly isLost: boolean };

interface Entry {
  /** Undefined during the first read. */
  result?: StoredRevision | Problem;
  groups?: ReadonlyMap<string, Group>;
  /** What has happened to the policy's revisions and chunks since the read began. */
  sawCreation?: boolean;
  sawDeletion?: boolean;
}

/** The revisions that this replica has been asked about. One that the hub loses is lost here too, as after a restart. */
export class RevisionStore implements RevisionSource {
  /** Each policy's cutter keeps its own up to date. */
  readonly heads = new Map<string, RevisionHead>();
  private readonly entries = new Map<string, Entry>();

  /** `onChange` hears the name of a revision of which the answers may have changed. */
  constructor(
    private readonly caches: Pick<Caches, 'works' | 'rollouts' | 'policy'>,
    private readonly stored: RevisionCaches,
    private readonly reader: Pick<Reader, 'get'>,
    private readonly onChange: (revision: string) => void,
  ) {
    const { revisions, chunks } = stored;
    revisions.on('change', ({ before, after }) => {
      if (before?.uid !== after?.uid) this.review((after ?? before)?.key ?? '', before !== undefined, () => true);
    });
    chunks.on('change', ({ before, after }) => {
      const chunk = after ?? before;
      if (chunk === undefined || !chunks.synced || before?.uid === after?.uid) return;
      const has = ({ chunks: items }: StoredRevision): boolean =>
        idsIn(items).some((id) => chunkName(chunk.policy, id) === chunk.key);
      for (const name of [...this.entries.keys()])
        if (isRevisionOf(chunk.policy, name)) this.review(name, before !== undefined, has);
    });
  }

  head(policy: string): RevisionHead | 'unknown' {
    return this.heads.get(policy) ?? 'unknown';
  }

  content(name: string): StoredRevision | Problem | 'unknown' {
    if (!this.entries.has(name)) {
      const entry: Entry = {};
      this.entries.set(name, entry);
      void this.load(name, entry);
    }
    return this.entries.get(name)?.result ?? 'unknown';
  }

  exists(name: string): boolean | 'unknown' {
    const content = this.content(name);
    return isWhole(content) || (content !== 'unknown' && content.isLost ? false : 'unknown');
  }

  recordedAt(name: string): number | undefined {
    return this.stored.revisions.items.get(name)?.createdAt;
  }

  has(name: string, key: string): boolean | 'unknown' {
    const content = this.content(name);
    return isWhole(content) ? content.objects.has(key) : this.exists(name);
  }

  holds(policy: string, cluster: string): ReturnType<RevisionSource['holds']> {
    const { works, rollouts } = this.caches;
    if (!works.knows(policy)) return 'unknown';
    const own = works.inMailbox(policy, cluster);
    if (own.length > 0) return heldRevision(own);
    // A revision that has nothing for the cluster needs no work.
    const target = rollouts.targetOf(this.caches.policy(policy), cluster);
    if (typeof target !== 'object') return undefined;
    const content = this.content(target.revision);
    if (!isWhole(content)) return this.exists(target.revision) === false ? undefined : 'unknown';
    for (const item of content.objects.values()) {
      if (!item.followed && (item.manifest ?? deliveredTo(item, cluster) ?? isSecret(item.object))) return undefined;
    }
    return target;
  }

  /** Whoever asks next has it read again. */
  forget(name: string): void {
    if (this.entries.delete(name)) this.onChange(name);
  }

  /** For a policy that this replica no longer serves. */
  release(policy: string): void {
    this.heads.delete(policy);
    for (const name of this.entries.keys()) if (isRevisionOf(policy, name)) this.entries.delete(name);
  }

  /** A creation may have mended a revision, and a deletion may have damaged one. */
  private review(name: string, isDeletion: boolean, concerns: (revision: StoredRevision) => boolean): void {
    const entry = this.entries.get(name);
    if (entry === undefined) return;
    if (entry.result === undefined) entry[isDeletion ? 'sawDeletion' : 'sawCreation'] = true;
    else if (isWhole(entry.result) ? isDeletion && concerns(entry.result) : !isDeletion) this.forget(name);
  }

  private async load(name: string, entry: Entry): Promise<void> {
    const policy = name.replace(/-\d+-[0-9a-f]+$/, '');
    const siblings = [...this.entries].filter(([other]) => isRevisionOf(policy, other));
    const groups = new Map(siblings.flatMap(([, each]) => [...(each.groups ?? [])]));
    entry.sawCreation = entry.sawDeletion = false;
    try {
      const read = await readRevision(this.reader, name, groups);
      if ('lost' in read ? entry.sawCreation : entry.sawDeletion) return void this.load(name, entry);
      if ('lost' in read) {
        const fix = 'Restore it from a backup, or roll out another revision.';
        entry.result = { problem: `${read.lost} ${STAYS} ${fix}`, isLost: true };
      } else {
        const own = new Set(read.chunks);
        Object.assign(entry, { result: read, groups: new Map([...groups].filter(([item]) => own.has(item))) });
      }
    } catch (error) {
      entry.result = { problem: `Cannot read revision ${name}: ${messageOf(error)} ${STAYS}`, isLost: false };
      setTimeout(() => this.entries.get(name) === entry && void this.load(name, entry), RETRY_MS).unref();
    }
    if (this.entries.get(name) === entry) this.onChange(name);
  }
}

export function isWhole(content: StoredRevision | Problem | 'unknown' | undefined): content is StoredRevision {
  return typeof content === 'object' && 'objects' in content;
}
