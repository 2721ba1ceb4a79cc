import { refOfKey, type ObjectRef } from '../../api/identity.js';
import { compare } from '../../util/collections.js';
import { canonicalJson, parseJson, type Fields } from '../../util/json.js';
import { pathText } from '../transform-paths.js';
import { fingerprintOf, replicasOf, withReplicas, type RevisionContent, type RevisionObject } from './content.js';

/** One thing that differs between two revisions. A side is undefined if it lacks the thing, and both are for a Secret. */
interface Change {
  readonly change: 'added' | 'changed' | 'removed';
  readonly before: Fields | undefined;
  readonly after: Fields | undefined;
}

export interface RevisionDiff {
  /** By key. The sides can be equal: the object was created anew, or is selected in another way. */
  readonly objects: (Change & { readonly ref: ObjectRef })[];
  /** `name` is an Override's, a type's or a Namespace's. An Override's `position` is its place in the annotation. */
  readonly settings: (Change & {
    readonly kind: 'Override' | 'CustomTransform' | 'Namespace';
    readonly name: string;
  })[];
}

/** Counts of replicas are outside a revision, so they never show as a difference. Without `from`, everything is added. */
export function diffRevisions(from: RevisionContent | undefined, to: RevisionContent): RevisionDiff {
  const objects = pairs(from?.objects ?? new Map<string, RevisionObject>(), to.objects, fingerprintOf).map(
    ({ name, change, before, after }) => {
      const [old, next] = [before, after].map((item) => item?.manifest ?? item?.delivered?.[0]?.manifest);
      const [earlier, later] = [old && withReplicas(old, next && replicasOf(next)), next];
      const fields = [earlier, later].map((manifest) => manifest && (parseJson(manifest.text) as Fields));
      return { ref: refOfKey(name), change, before: fields[0], after: fields[1] };
    },
  );
  const [was, is] = [settingsOf(from), settingsOf(to)];
  const settings = (['Override', 'CustomTransform', 'Namespace'] as const).flatMap((kind) =>
    pairs(was[kind], is[kind], canonicalJson).map((pair) => ({ kind, ...pair })),
  );
  return { objects, settings };
}

function settingsOf(content?: RevisionContent): Record<RevisionDiff['settings'][number]['kind'], Map<string, Fields>> {
  const { overrides = [], transforms = {}, namespaces = {} } = content?.settings ?? {};
  return {
    Override: new Map(overrides.map(({ name, spec }, index) => [name, { position: index + 1, spec }])),
    CustomTransform: new Map(
      Object.entries(transforms).map(([type, { paths }]) => [type, { remove: paths.map(pathText) }]),
    ),
    Namespace: new Map(Object.entries(namespaces).map(([name, labels]) => [name, { labels }])),
  };
}

function pairs<T>(
  from: ReadonlyMap<string, T>,
  to: ReadonlyMap<string, T>,
  textOf: (item: T) => string,
): { name: string; change: Change['change']; before: T | undefined; after: T | undefined }[] {
  return [...new Set([...from.keys(), ...to.keys()])].sort(compare).flatMap((name) => {
    const [before, after] = [from.get(name), to.get(name)];
    if (before && after && textOf(before) === textOf(after)) return [];
    return { name, change: before ? (after ? 'changed' : 'removed') : 'added', before, after };
  });
}
