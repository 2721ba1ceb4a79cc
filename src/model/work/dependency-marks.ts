import type { ObjectRef } from '../../api/identity.js';
import { FOLLOWED, FORMER_REFERENCES, PROFILED } from '../../api/marks.js';
import type { Labels } from '../../api/object.js';
import { markOf } from './names.js';

/** Stands for every object, where the references of an earlier version could not be read. */
export const ANY_REFERENCE = '*';

/** What a work records of an object's part in dependencies. It is written along with the manifest that it is about. */
export interface DependencyMarks {
  /** No clause selected it: it came because another object refers to it. */
  readonly followed?: boolean | undefined;
  /** The marks of the objects that its earlier versions referred to, while the member may still run one of those. */
  readonly formerReferences?: readonly string[] | undefined;
  /** A KindProfile has named what it refers to, so without that profile its references are not known. */
  readonly profiled?: boolean | undefined;
}

type Marked = DependencyMarks & { readonly ref: ObjectRef };

export function sameDependencyMarks(a: DependencyMarks, b: DependencyMarks | undefined): boolean {
  return (
    !a.followed === !b?.followed &&
    !a.profiled === !b?.profiled &&
    a.formerReferences?.join() === b?.formerReferences?.join()
  );
}

/** The work's annotations: `mark,…` for the followed and the profiled objects, and `user:mark:mark,…` for the former references. */
export function dependencyAnnotations(entries: readonly Marked[]): Record<string, string | undefined> {
  const former = entries.flatMap(({ ref, formerReferences: marks }) =>
    marks ? [markOf(ref.key), ...marks].join(':') : [],
  );
  return {
    [FOLLOWED]: entries.flatMap(({ ref, followed }) => (followed ? markOf(ref.key) : [])).join() || undefined,
    [PROFILED]: entries.flatMap(({ ref, profiled }) => (profiled ? markOf(ref.key) : [])).join() || undefined,
    [FORMER_REFERENCES]: former.join() || undefined,
  };
}

export function withDependencyMarks<T extends Marked>(entries: T[], annotations: Labels): T[] {
  if ([FOLLOWED, FORMER_REFERENCES, PROFILED].every((key) => annotations[key] === undefined)) return entries;
  const followed = new Set(annotations[FOLLOWED]?.split(','));
  const profiled = new Set(annotations[PROFILED]?.split(','));
  const rows = annotations[FORMER_REFERENCES]?.split(',').map((row) => row.split(':'));
  const former = new Map(rows?.map(([user, ...marks]) => [user, marks]));
  return entries.map((entry) => {
    const mark = markOf(entry.ref.key);
    return {
      ...entry,
      followed: followed.has(mark),
      profiled: profiled.has(mark) || undefined,
      formerReferences: former.get(mark),
    };
  });
}
