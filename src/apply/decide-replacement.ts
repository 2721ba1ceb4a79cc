import { isMarkedToKeep } from '../api/keep-marks.js';
import type { KubeObject } from '../api/object.js';
import { ApiError, hasStatus } from '../kube/errors.js';
import { compareRevisions } from '../kube/revision.js';
import { storable } from '../util/text.js';
import type { ApplyContext, DesiredObject } from './action.js';
import { parseManifest } from './desired.js';
import { runsOnce } from './runs-once.js';
import { appliedOf, isCreatedBy, isReplacedOnHub } from './stamps.js';

// A status cuts a long message off, and the way out is at its end.
const MAX_REFUSAL_LENGTH = 400;

export interface ReplacementFacts {
  /** Why a dry run refused to create the manifest. An object that could not be created must not cost the old one. */
  readonly dryRunRefusal: ApiError | undefined;
  /** The hub has confirmed the action, and nobody has applied the object since before that confirmation. */
  readonly isConfirmed: boolean;
}

export type ReplacementDecision =
  { readonly action: 'confirm' | 'delete' } | { readonly action: 'report'; readonly error: ApiError };

/**
 * Whether the refusal of an update could be a reason to delete. Two ports with one nodePort are refused with a 500,
 * and that is not: the dry run, which leaves out the ports that the object holds, would miss the fault.
 */
export function isReplaceable(refusal: unknown): refusal is ApiError {
  return hasStatus(refusal, 422);
}

/** For an object whose update was refused as invalid. `obstacle` is from `reasonNotToRecreate`. */
export function decideRecreate(
  { dryRunRefusal, isConfirmed }: ReplacementFacts,
  { refusal, obstacle, hasOwnRules }: { refusal: ApiError; obstacle: string | undefined; hasOwnRules: boolean },
): ReplacementDecision {
  if (dryRunRefusal === undefined && obstacle === undefined) return { action: isConfirmed ? 'delete' : 'confirm' };
  // The manifest is invalid in itself, so no deletion would help.
  if (dryRunRefusal && (hasOwnRules || dryRunRefusal.status === 422)) return { action: 'report', error: dryRunRefusal };
  const cause = storable(refusal.message, MAX_REFUSAL_LENGTH);
  const wayOut = obstacle ?? `It stays until a dry run accepts its replacement: ${dryRunRefusal?.message}`;
  return { action: 'report', error: new ApiError(`${cause}. It cannot be changed in place. ${wayOut}`, refusal) };
}

/** Whether it is a Job or a restore that was deleted and created again on the hub, and whose old copy may go. */
export function mayRerun(context: ApplyContext, live: KubeObject): boolean {
  const { action, rules } = context;
  if (action.strategy !== 'update' || !runsOnce(action)) return false;
  if (!isReplacedOnHub(context, live) || isRestored(action, live)) return false;
  return parseManifest(action).recreate || (isCreatedBy(rules.owner, live) && !isKept(action, live));
}

/** For an object that `mayRerun`. */
export function decideRerun({ dryRunRefusal, isConfirmed }: ReplacementFacts): ReplacementDecision {
  // The old one still counts against a quota, and is about to make room.
  if (dryRunRefusal?.message.includes('exceeded quota') === false) return { action: 'report', error: dryRunRefusal };
  return { action: isConfirmed ? 'delete' : 'confirm' };
}

export function isKept({ options }: DesiredObject, live: KubeObject): boolean {
  return options?.kept === true || isMarkedToKeep(live.metadata);
}

/** A hub object that is older than the live one has come back with a snapshot of the hub, so it has run before. */
export function isRestored({ source }: DesiredObject, live: KubeObject): boolean {
  const applied = appliedOf(live);
  const isOfThisHub = applied?.hub === '' || applied?.hub === source?.hub;
  return isOfThisHub && compareRevisions(source?.resourceVersion ?? '', applied?.resourceVersion ?? '') < 0;
}
