import { typeKey } from '../../api/identity.js';
import type { ResourceType } from '../../api/object.js';
import { CRDS, NAMESPACES, WORKS } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { ignoring } from '../../kube/errors.js';
import { Debounce } from '../../runtime/debounce.js';
import { Task } from '../../runtime/task.js';
import type { MemberDependencies } from './dependencies.js';
import type { MemberWork } from './member-work.js';

// A work that is already terminating gets no event if its namespace or its CRD is deleted later.
const RECHECK_MS = 5_000;

/** `withMailbox`: it goes because its namespace or the ManifestWork CRD does, which says nothing of its objects. */
export type DeletionCause = 'unknown' | 'itself' | 'withMailbox';

/**
 * Finds out why each terminating work is being deleted. A namespace or a CRD is marked before its contents are, and
 * cannot go while a work is left. So a read that begins after a work was seen terminating cannot miss the mark.
 */
export class DeletionCauses {
  private readonly terminating = new Map<string, { work: MemberWork; cause: DeletionCause }>();
  readonly task: Task;
  private due = false;
  private readonly recheck: Debounce;

  constructor(
    private readonly deps: Pick<MemberDependencies, 'io' | 'its' | 'name'>,
    private readonly onCause: (work: MemberWork, cause: DeletionCause) => void,
  ) {
    this.task = new Task(deps.io);
    this.recheck = new Debounce(deps.io, () => (this.due = true));
  }

  /** Undefined if the work is not terminating. */
  causeOf({ key }: MemberWork): DeletionCause | undefined {
    return this.terminating.get(key)?.cause;
  }

  put(name: string, work: MemberWork | undefined): void {
    const known = this.terminating.get(name);
    if (!work?.terminating) {
      this.terminating.delete(name);
    } else if (known && known.work.metadata.uid === work.metadata.uid) {
      known.work = work;
    } else {
      this.terminating.set(name, { work, cause: 'unknown' });
      this.due = true;
    }
  }

  reconcile(): void {
    if (!this.due || !this.task.free) return;
    this.due = false;
    const asked = [...this.terminating.values()].filter(({ work }) => work.inventory.size > 0);
    if (asked.length === 0) return;
    const { its, name } = this.deps;
    this.task.run(
      Promise.all([isTerminating(its, NAMESPACES, name), isTerminating(its, CRDS, typeKey(WORKS))]),
      (answers) => {
        const cause = answers.includes(true) ? 'withMailbox' : 'itself';
        for (const each of asked.filter((known) => known.cause !== cause)) {
          each.cause = cause;
          this.onCause(each.work, cause);
        }
        this.recheck.schedule(RECHECK_MS);
      },
      () => (this.due = true),
    );
  }
}

async function isTerminating(its: KubeClient, type: ResourceType, name: string): Promise<boolean> {
  // A role that was written for an earlier release lacks this read, and its works must still be able to go.
  const found = await its.get(type, { name }, { metadataOnly: true }).catch(ignoring(403));
  return found?.metadata.deletionTimestamp !== undefined;
}
