import { isDeepStrictEqual } from 'node:util';
import { APPLIED } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { ApiError } from '../kube/errors.js';
import { collectionPath } from '../kube/paths.js';
import { isOfData } from '../model/ignore-fields.js';
import { groupKind, show } from '../model/object-id.js';
import { isFailure } from '../runtime/retry-limit.js';
import { failed, type DesiredObject, type Step } from './action.js';
import type { Attempt } from './attempt.js';
import { cede } from './cede.js';
import {
  decideRecreate,
  decideRerun,
  isKept,
  isReplaceable,
  isRestored,
  type ReplacementDecision,
  type ReplacementFacts,
} from './decide-replacement.js';
import { deleteLive } from './delete.js';
import { desiredStateFor, parseManifest, type DesiredState, type ParsedManifest } from './desired.js';
import { allFields } from './ownership.js';
import { propagationFor, reasonNotToRecreate } from './recreate.js';
import { runsOnce } from './runs-once.js';
import { checkAddressesAreFree, withoutAllocationsOf } from './service-trial.js';
import { appliedOf, isCreatedBy, isReplacedOnHub } from './stamps.js';
import type { Refused } from './write.js';

/** Makes anew an object whose update was refused as invalid, if that is allowed. Otherwise rejects with the way out. */
export async function replaceInvalid(
  attempt: Attempt<DesiredObject>,
  parsed: ParsedManifest,
  desired: DesiredState,
  { live, refusal }: Refused,
): Promise<Step> {
  const { action, rules } = attempt;
  const { manifest } = parsed;
  const propagation = action.updating ? action.updating.replacement() : propagationFor(live);
  if (propagation === undefined || !isReplaceable(refusal)) throw refusal;
  const cededData = parsed.ignored.filter(isOfData);
  const obstacle = action.updating
    ? undefined
    : reasonNotToRecreate({
        manifest,
        live,
        isCreated: isCreatedBy(rules.owner, live),
        isReplacedOnHub: isReplacedOnHub(attempt, live),
        isUnchangedOnHub: (appliedOf(live)?.hash ?? attempt.memory.appliedHash) === action.hash,
        hasRun: action.hasRun === true || (runsOnce(action) && isRestored(action, live)),
        isKept: isKept(action, live),
        hasKeptCount: desired.count?.ceded === 'kept',
        hasCededData: !isDeepStrictEqual(cede(manifest, live, cededData, allFields(live)), manifest),
        hasConsent: parsed.recreate,
      });
  const facts = await replacementFacts(attempt, parsed, live);
  const decision = decideRecreate(facts, { refusal, obstacle, hasOwnRules: action.updating !== undefined });
  return replace(attempt, live, decision, 'it cannot be updated', propagation);
}

/** Runs a Job or a restore again, for which `mayRerun` holds. */
export async function rerun(attempt: Attempt<DesiredObject>, live: KubeObject): Promise<Step> {
  const facts = await replacementFacts(attempt, parseManifest(attempt.action), live);
  return replace(attempt, live, decideRerun(facts), 'it was created anew on the hub', 'Background');
}

async function replacementFacts(
  attempt: Attempt<DesiredObject>,
  parsed: ParsedManifest,
  live: KubeObject,
): Promise<ReplacementFacts> {
  const isConfirmed = attempt.confirmed && attempt.memory.replacing === lastApplyOf(live);
  return { dryRunRefusal: await refusalToCreate(attempt, parsed, live), isConfirmed };
}

/** If this changes during a confirmation, another replica has applied the object, perhaps from a newer manifest. */
function lastApplyOf({ metadata }: KubeObject): string {
  return `${metadata.uid} ${metadata.annotations?.[APPLIED]}`;
}

/** Carries out the decision. After a deletion, the next attempt creates the object. */
async function replace(
  attempt: Attempt<DesiredObject>,
  live: KubeObject,
  decision: ReplacementDecision,
  why: string,
  propagation: string,
): Promise<Step> {
  const { action, memory, note } = attempt;
  if (decision.action === 'report') throw decision.error;
  if (decision.action === 'confirm') {
    memory.replacing = lastApplyOf(live);
    return { state: 'confirm' };
  }
  const result = await deleteLive(attempt, live, propagation);
  if (result.state === 'failed') return result;
  memory.appliedHash = undefined;
  note(`Deleted ${show(action.object)} to make it anew: ${why}`);
  return { ...failed('Waiting', `${why}, and is being made anew`), requeueAfterMs: 0 };
}

async function refusalToCreate(
  attempt: Attempt<DesiredObject>,
  parsed: ParsedManifest,
  live: KubeObject,
): Promise<ApiError | undefined> {
  const { target, address } = attempt;
  const { body } = desiredStateFor(attempt, parsed, undefined);
  const isService = groupKind(live) === '/Service';
  const query = { dryRun: 'All', fieldValidation: 'Strict' };
  const trial = { body: isService ? withoutAllocationsOf(live, body) : body, query };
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
