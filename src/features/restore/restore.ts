import { describe, refTo, type ObjectRef } from '../../api/identity.js';
import { MEMBER_UID, RESTORED, WAIT_FOR_RESTORE } from '../../api/marks.js';
import { isRestore, RESTORE_RESOURCES, STASH } from '../../api/stash.js';
import type { CacheReader } from '../../cache/caches.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { Settings } from '../../model/settings.js';
import type { Wait } from '../../model/wait.js';
import { entryIn } from '../../model/work/packing.js';
import { recordsIn } from '../../util/field-path.js';
import { digest, quote, someOf } from '../../util/text.js';

/** What the gate reads. */
export interface RestoreView {
  readonly caches: CacheReader<'catalog' | 'cluster' | 'carriers' | 'workStatuses'>;
  readonly settings: Pick<Settings, 'wdsName'>;
}

const FAILED_PHASES: readonly unknown[] = ['Failed', 'Invalid', 'Unknown'];

/** The restore has succeeded, and the member's record must say so before anything goes through. */
export interface Opening {
  /** Of its name, which opens the gate, and of its UID, which is not to run again. */
  readonly marks: readonly string[];
}

export function openedOn(cluster: ObjectInfo): string[] {
  return cluster.options[RESTORED]?.split(',') ?? [];
}

/** Undefined if nothing holds the object back from that cluster; `unknown` until the lists that tell have come. */
export function restoreGate(
  view: RestoreView,
  object: ObjectInfo,
  cluster: string,
  reports = view.caches.workStatuses,
): Wait | Opening | 'unknown' | undefined {
  const text = object.options[WAIT_FOR_RESTORE];
  const repeat = isRestore(object) ? repeatOf(view, object, cluster) : undefined;
  if (text === undefined || repeat) return repeat;
  const restore = restoreNamed(text, object);
  if (restore === undefined) {
    const fix = 'write RestoreSession/NAME or RestoreBatch/NAME, of another object in the same namespace';
    const message = `${describe(object)} is held back, as its ${WAIT_FOR_RESTORE} is ${quote(text)}: ${fix}.`;
    return { cluster, message, failed: true };
  }
  const record = view.caches.cluster(cluster);
  const mark = markFor(view, cluster, restore.key);
  if (typeof record !== 'string' && openedOn(record).includes(mark)) return undefined;
  reports.use();
  const { synced, failure } = reports;
  if (record === 'unknown' || (!synced && !failure)) return 'unknown';
  const outcome = outcomeOf(view, reports, restore, cluster);
  if ('uid' in outcome) return { marks: [mark, markFor(view, cluster, outcome.uid)] };
  return { cluster, message: `${describe(object)} waits for ${text.trim()}, ${outcome.why}`, failed: outcome.failed };
}

function markFor(view: RestoreView, cluster: string, what: string): string {
  const record = view.caches.cluster(cluster);
  // A cluster that is rebuilt and joins under its old name has restored nothing.
  const member = typeof record === 'string' ? '' : record.options[MEMBER_UID];
  return digest(`${view.settings.wdsName} ${member} ${what}`, 12);
}

/** A restore that is deselected and selected again would write over the data that has been in use since. */
function repeatOf(view: RestoreView, restore: ObjectInfo, cluster: string): Wait | 'unknown' | undefined {
  const record = view.caches.cluster(cluster);
  if (typeof record === 'string') return record === 'unknown' ? record : undefined;
  if (!openedOn(record).includes(markFor(view, cluster, restore.uid))) return undefined;
  const fix = 'Delete it, or create it anew to restore once more.';
  const message = `${describe(restore)} has succeeded there before, and is not run again. ${fix}`;
  return { cluster, message, failed: true };
}

export function restoreNamed(text: string, { key, namespace }: ObjectRef): ObjectRef | undefined {
  const [, kind = '', name = ''] = /^(\w+)\/([a-z0-9][-a-z0-9.]{0,252})$/.exec(text.trim()) ?? [];
  const resource = RESTORE_RESOURCES.get(kind);
  const ref =
    resource === undefined || namespace === '' ? undefined : refTo({ group: STASH, resource }, namespace, name);
  return ref?.key === key ? undefined : ref;
}

function outcomeOf(
  view: RestoreView,
  reports: RestoreView['caches']['workStatuses'],
  restore: ObjectRef,
  cluster: string,
): { uid: string } | { why: string; failed: boolean } {
  const { failure } = reports;
  if (failure && failure.status !== 0)
    return { why: `whose status cannot be read. ${failure.error.message}`, failed: true };
  const [entry] = view.caches.carriers(restore.key, cluster).flatMap((work) => entryIn(work, restore.key) ?? []);
  if (entry === undefined) {
    const fix = view.caches.catalog.find(restore)
      ? 'Create it, and have a policy select it'
      : "Install Stash's CRDs on the hub";
    return { why: `which is not delivered there. ${fix}.`, failed: false };
  }
  const report = reports.reportFor(restore.key, cluster);
  // The outcome of an earlier restore of that name proves nothing.
  const status = (report?.observation?.uid ?? entry.uid) === entry.uid ? report?.status : undefined;
  const phase = status?.phase;
  if (phase === 'Succeeded') return { uid: entry.uid };
  if (typeof phase !== 'string') return { why: 'which has not started.', failed: false };
  if (!FAILED_PHASES.includes(phase)) return { why: `which is ${quote(phase)}.`, failed: false };
  const errors = [status, ...recordsIn(status?.members)]
    .flatMap((part) => recordsIn(part?.stats))
    .flatMap(({ error }) => (typeof error === 'string' && error !== '' ? [quote(error)] : []));
  const cause = errors.length > 0 ? `: ${someOf(errors)}` : '';
  return { why: `which has ended as ${phase}${cause}. Mend it, then delete it and create it again.`, failed: true };
}
