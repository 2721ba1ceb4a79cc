import { refTo, type ObjectRef } from '../../api/identity.js';
import { RESTORE_RESOURCES, STASH } from '../../api/stash.js';
import type { CacheReader } from '../../cache/caches.js';
import { entryIn } from '../../model/work/packing.js';
import { recordsIn } from '../../util/field-path.js';
import { quote, someOf } from '../../util/text.js';

const FAILED_PHASES: readonly unknown[] = ['Failed', 'Invalid', 'Unknown'];

export type Reports = CacheReader<'workStatuses'>['workStatuses'];

type Outcome = { state: 'succeeded'; uid: string } | { state: 'waiting' | 'failed'; why: string };

/** The restore that an object's annotation names. Undefined if it is malformed, or names the object itself. */
export function restoreNamed(text: string, { key, namespace }: ObjectRef): ObjectRef | undefined {
  const [, kind = '', name = ''] = /^(\w+)\/([a-z0-9][-a-z0-9.]{0,252})$/.exec(text.trim()) ?? [];
  const resource = RESTORE_RESOURCES.get(kind);
  const ref =
    resource === undefined || namespace === '' ? undefined : refTo({ group: STASH, resource }, namespace, name);
  return ref?.key === key ? undefined : ref;
}

/** How far a restore has come on a cluster, by its WorkStatus. */
export function outcomeOf(
  caches: CacheReader<'catalog' | 'carriers'>,
  reports: Reports,
  restore: ObjectRef,
  cluster: string,
): Outcome {
  const { failure } = reports;
  if (failure && failure.status !== 0)
    return { state: 'failed', why: `whose status cannot be read. ${failure.error.message}` };
  const [entry] = caches.carriers(restore.key, cluster).flatMap((work) => entryIn(work, restore.key) ?? []);
  if (entry === undefined) {
    const fix = caches.catalog.find(restore)
      ? 'Create it, and have a policy select it'
      : "Install Stash's CRDs on the hub";
    return { state: 'waiting', why: `which is not delivered there. ${fix}.` };
  }
  const report = reports.reportFor(restore.key, cluster);
  // The outcome of an earlier restore of that name proves nothing.
  const status = (report?.observation?.uid ?? entry.uid) === entry.uid ? report?.status : undefined;
  const phase = status?.phase;
  if (phase === 'Succeeded') return { state: 'succeeded', uid: entry.uid };
  if (typeof phase !== 'string') return { state: 'waiting', why: 'which has not started.' };
  if (!FAILED_PHASES.includes(phase)) return { state: 'waiting', why: `which is ${quote(phase)}.` };
  const errors = [status, ...recordsIn(status?.members)]
    .flatMap((part) => recordsIn(part?.stats))
    .flatMap(({ error }) => (typeof error === 'string' && error !== '' ? [quote(error)] : []));
  const cause = errors.length > 0 ? `: ${someOf(errors)}` : '';
  return { state: 'failed', why: `which has ended as ${phase}${cause}. Mend it, then delete it and create it again.` };
}
