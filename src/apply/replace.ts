import { APPLIED } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import type { KubeClient } from '../kube/client.js';
import { ApiError } from '../kube/errors.js';
import { collectionPath } from '../kube/paths.js';
import { groupKind, show } from '../model/object-id.js';
import { isFailure } from '../runtime/retry-limit.js';
import { recordsIn, valueAt, withValue } from '../util/field-path.js';
import type { Fields } from '../util/json.js';
import { failed, type Address, type Step } from './action.js';
import type { Attempt } from './attempt.js';
import {
  decideRecreate,
  decideRerun,
  isReplaceable,
  propagationFor,
  reasonNotToRecreate,
  recreateFacts,
  type ReplacementDecision,
  type ReplacementFacts,
} from './decide-replacement.js';
import { deleteLive } from './delete.js';
import { desiredStateFor, parseManifest, type DesiredState, type ParsedManifest } from './desired.js';
import type { Refused } from './write.js';

/** Makes anew an object whose update was refused as invalid, if that is allowed. Otherwise rejects with the way out. */
export async function replaceInvalid(attempt: Attempt, desired: DesiredState, refused: Refused): Promise<Step> {
  const { live, refusal } = refused;
  const { updating } = attempt.action;
  const propagation = updating ? updating.replacement() : propagationFor(live);
  if (propagation === undefined || !isReplaceable(refusal)) throw refusal;
  const obstacle = updating ? undefined : reasonNotToRecreate(recreateFacts(attempt, desired, live));
  const facts = await readFacts(attempt, desired.parsed, live);
  const decision = decideRecreate(facts, { refusal, obstacle, hasOwnRules: updating !== undefined });
  return replace(attempt, live, decision, 'it cannot be updated', propagation);
}

/** Runs a Job or a restore again, for which `mayRerun` holds. */
export async function rerun(attempt: Attempt, live: KubeObject): Promise<Step> {
  const facts = await readFacts(attempt, parseManifest(attempt.action), live);
  return replace(attempt, live, decideRerun(facts), 'it was created anew on the hub', 'Background');
}

async function readFacts(attempt: Attempt, parsed: ParsedManifest, live: KubeObject): Promise<ReplacementFacts> {
  const isConfirmed = attempt.confirmed && attempt.memory.replacing === lastApplyOf(live);
  return { dryRunRefusal: await refusalToCreate(attempt, desiredStateFor(attempt, parsed).body, live), isConfirmed };
}

/** If this changes during a confirmation, another replica has applied the object, perhaps from a newer manifest. */
function lastApplyOf({ metadata }: KubeObject): string {
  return `${metadata.uid} ${metadata.annotations?.[APPLIED]}`;
}

/** Carries out the decision. After a deletion, the next attempt creates the object. */
async function replace(
  attempt: Attempt,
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

async function refusalToCreate(attempt: Attempt, body: Fields, live: KubeObject): Promise<ApiError | undefined> {
  const { target, address } = attempt;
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

const PORTS = ['spec', 'ports'];

/** In a dry run, a Service would clash with the addresses and ports that its deletion is about to free. */
function withoutAllocationsOf(live: KubeObject, service: Fields): Fields {
  const held = new Set(recordsIn(valueAt(live, PORTS)).map(({ nodePort }) => nodePort));
  const ports = recordsIn(valueAt(service, PORTS)).map((port) =>
    held.has(port.nodePort) ? { ...port, nodePort: undefined } : port,
  );
  const isHeld = (field: string): boolean => {
    const value = valueAt(service, ['spec', field]);
    return value !== 'None' && value === valueAt(live, ['spec', field]);
  };
  const freed = [
    ...(isHeld('clusterIP') ? ['clusterIP', 'clusterIPs'] : []),
    ...(isHeld('healthCheckNodePort') ? ['healthCheckNodePort'] : []),
  ];
  const rest = freed.reduce((result, field) => withValue(result, ['spec', field], undefined), service);
  return ports.length > 0 ? withValue(rest, PORTS, ports) : rest;
}

/** A dry run accepts any address of the cluster's range, even one that is taken. */
async function checkAddressesAreFree(client: KubeClient, at: Address, service: Fields): Promise<void> {
  const wanted = addressesOf(service);
  if (wanted.length === 0) return;
  for await (const other of client.listItems(at.type)) {
    const { namespace, name } = other.metadata;
    const taken = addressesOf(other).find((address) => wanted.includes(address));
    if (taken === undefined || (namespace === at.namespace && name === at.name)) continue;
    const message = `Its address ${taken} belongs to Service ${namespace}/${name} on the cluster; choose another`;
    throw new ApiError(message, { status: 422, reason: 'Invalid' });
  }
}

function addressesOf(service: Fields): string[] {
  const addresses = ['clusterIP', 'clusterIPs'].flatMap((field) => valueAt(service, ['spec', field]) ?? []);
  return addresses.map(String).filter((address) => address !== 'None' && address !== '');
}
