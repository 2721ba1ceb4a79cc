import { isDeepStrictEqual } from 'node:util';
import { isMarkedToKeep } from '../api/keep-marks.js';
import { APPLIED } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { ApiError } from '../kube/errors.js';
import { collectionPath } from '../kube/paths.js';
import { compareRevisions } from '../kube/revision.js';
import { isOfData } from '../model/ignore-fields.js';
import { groupKind, show } from '../model/object-id.js';
import { isFailure } from '../runtime/retry-limit.js';
import { storable } from '../util/text.js';
import { failed, type DesiredObject, type Step } from './action.js';
import type { Attempt } from './attempt.js';
import { cede } from './cede.js';
import { deleteLive } from './delete.js';
import { desiredFor, termsOf, type Desired, type Terms } from './desired.js';
import { allFields } from './ownership.js';
import { propagationFor, reasonNotToRecreate } from './recreate.js';
import { runsOnce } from './runs-once.js';
import { checkAddressesAreFree, withoutAllocationsOf } from './service-trial.js';
import { appliedOf, isCreatedBy, isReplacedOnHub } from './stamps.js';

// A status cuts a long message off, and the way out is at its end.
const MAX_REFUSAL_LENGTH = 400;

/** Makes anew an object whose update was refused as invalid, if that is allowed. Otherwise rejects with the way out. */
export async function replaceInvalid(
  attempt: Attempt<DesiredObject>,
  terms: Terms,
  desired: Desired,
  { live, refusal }: { live: KubeObject; refusal: unknown },
): Promise<Step> {
  const { action, rules } = attempt;
  const { manifest } = terms;
  const propagation = action.updating ? action.updating.replacement() : propagationFor(live);
  if (propagation === undefined || !(refusal instanceof ApiError)) throw refusal;
  // Two ports with one nodePort are refused so, and the dry run, which leaves held ports out, would miss that.
  if (refusal.status !== 422) throw refusal;
  const obstacle = action.updating
    ? undefined
    : reasonNotToRecreate({
        manifest,
        live,
        isCreated: isCreatedBy(rules.owner, live),
        isReplacedOnHub: isReplacedOnHub(attempt, live),
        isUnchangedOnHub: (appliedOf(live)?.hash ?? attempt.memory.met) === action.hash,
        hasRun: action.had === true || (runsOnce(action) && isRestored(action, live)),
        isKept: isKept(action, live),
        hasKeptCount: desired.count?.ceded === 'kept',
        hasCededData: !isDeepStrictEqual(
          cede(manifest, live, terms.ignored.filter(isOfData), allFields(live)),
          manifest,
        ),
        hasConsent: terms.recreate,
      });
  const trial = await refusalToCreate(attempt, terms, live);
  if (trial === undefined && obstacle === undefined) return replace(attempt, live, 'it cannot be updated', propagation);
  // The manifest is invalid in itself, so no deletion would help.
  if (trial && (action.updating || trial.status === 422)) throw trial;
  const cause = storable(refusal.message, MAX_REFUSAL_LENGTH);
  const wayOut = obstacle ?? `It stays until a dry run accepts its replacement: ${trial?.message}`;
  throw new ApiError(`${cause}. It cannot be changed in place. ${wayOut}`, refusal);
}

/** Runs a Job or restore again that was deleted and made again on the hub. Undefined if the live one is to stay. */
export async function rerun(attempt: Attempt<DesiredObject>, live: KubeObject): Promise<Step | undefined> {
  const { action, rules } = attempt;
  if (!isReplacedOnHub(attempt, live)) return undefined;
  if (isRestored(action, live)) return undefined;
  const terms = termsOf(action);
  if (!terms.recreate && (!isCreatedBy(rules.owner, live) || isKept(action, live))) return undefined;
  const trial = await refusalToCreate(attempt, terms, live);
  // The old one still counts against a quota, and is about to make room.
  if (trial && !trial.message.includes('exceeded quota')) throw trial;
  return replace(attempt, live, 'it was created anew on the hub', 'Background');
}

function isKept({ options }: DesiredObject, live: KubeObject): boolean {
  return options?.kept === true || isMarkedToKeep(live.metadata);
}

/** An object that is older than the live one has come back with a snapshot of the hub, so it has run before. */
function isRestored({ source }: DesiredObject, live: KubeObject): boolean {
  const applied = appliedOf(live);
  const isOfThisHub = applied?.hub === '' || applied?.hub === source?.hub;
  return isOfThisHub && compareRevisions(source?.resourceVersion ?? '', applied?.resourceVersion ?? '') < 0;
}

/** Deletes the object, so that the next attempt creates it. */
async function replace(
  attempt: Attempt<DesiredObject>,
  live: KubeObject,
  why: string,
  propagation: string,
): Promise<Step> {
  const { action, memory, confirmed, note } = attempt;
  // If another replica has written the object since the confirmation, it may have done so for a newer wish.
  const seen = `${live.metadata.uid} ${live.metadata.annotations?.[APPLIED]}`;
  if (!confirmed || memory.replacing !== seen) {
    memory.replacing = seen;
    return { state: 'confirm' };
  }
  const result = await deleteLive(attempt, live, propagation);
  if (result.state === 'failed') return result;
  memory.met = undefined;
  note(`Deleted ${show(action.object)} to make it anew: ${why}`);
  return { state: 'wait', delayMs: 0, result: failed('Waiting', `${why}, and is being made anew`) };
}

/** Why a dry run refuses the manifest as a new object. One that could not be created must not cost the old one. */
async function refusalToCreate(
  attempt: Attempt<DesiredObject>,
  terms: Terms,
  live: KubeObject,
): Promise<ApiError | undefined> {
  const { target, address } = attempt;
  const { body } = desiredFor(attempt, terms, undefined);
  const isService = groupKind(live) === '/Service';
  const trial = {
    body: isService ? withoutAllocationsOf(live, body) : body,
    query: { dryRun: 'All', fieldValidation: 'Strict' },
  };
  try {
    if (isService) await checkAddressesAreFree(target.client, address, trial.body);
    await target.client.request('POST', collectionPath(address.type, address.namespace), trial);
    return undefined;
  } catch (error) {
    // The name is checked last, after validation and admission.
    if (error instanceof ApiError && error.reason === 'AlreadyExists') return undefined;
    if (error instanceof ApiError && isFailure(error)) return error;
    throw error;
  }
}
