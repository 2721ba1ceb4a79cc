import { HUB } from '../../api/marks.js';
import type { Labels } from '../../api/object.js';
import { isFromEnvelope } from '../envelope/source.js';
import { patchedBy } from './patch-record.js';
import type { RenderHash } from './render-hash.js';

type Entry = {
  readonly uid: string;
  readonly followed?: boolean | undefined;
  readonly renderHash?: RenderHash | undefined;
};

/**
 * A Bindery that does not know Envelopes would find no object for a wrapped manifest, and one that does not know
 * dependencies no policy for a followed one. Either would remove it from the members, and one that does not know
 * Overrides would undo a patch, or skip the stages of a rollout. It leaves the works of another hub alone, so a
 * work that holds such a manifest names a hub that such a version never matches.
 */
const NEEDS: readonly [suffix: string, isNeededBy: (entry: Entry) => boolean][] = [
  ['+envelopes', ({ uid }) => isFromEnvelope(uid)],
  ['+dependencies', ({ followed }) => followed === true],
  ['+overrides', (entry) => patchedBy(entry) !== ''],
];

const STAGED = '+rollouts';
const SUFFIXES = [...NEEDS.map(([suffix]) => suffix), STAGED];

/** The value of a work's `bindery.dev/hub`. */
export function hubMark(identity: string, entries: readonly Entry[], isStaged = false): string {
  const needed = NEEDS.filter(([, isNeededBy]) => entries.some(isNeededBy)).map(([suffix]) => suffix);
  return [identity, ...needed, isStaged ? STAGED : ''].join('');
}

/** The identity of the hub that wrote a work, if it says. A suffix that this version does not know stays part of it. */
export function hubOf(annotations: Labels | undefined): string | undefined {
  return SUFFIXES.reduceRight(
    (mark, suffix) => (mark?.endsWith(suffix) ? mark.slice(0, -suffix.length) : mark),
    annotations?.[HUB],
  );
}
