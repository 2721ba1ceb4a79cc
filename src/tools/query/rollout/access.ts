// How the commands get at a rollout, and what they say when they cannot.
import { typeKey } from '../../../api/identity.js';
import { ROLLOUT_ANNOTATION } from '../../../api/marks.js';
import type { ResourceType } from '../../../api/object.js';
import { POLICY_STATES, type PolicyState, type RolloutState } from '../../../api/policy-state.js';
import type { BindingPolicy } from '../../../api/policy.js';
import { POLICIES } from '../../../api/well-known.js';
import type { AnyCache } from '../../../cache/cache.js';
import type { CacheReader } from '../../../cache/caches.js';
import type { KubeClient } from '../../../kube/client.js';
import { hasStatus, ignoring } from '../../../kube/errors.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { strategiesInUse, strategiesOf } from '../../../model/policy/strategies.js';
import { numberInName } from '../../../model/revision/names.js';
import { quote } from '../../../util/text.js';
import type { QuerySource } from '../feature.js';

export interface StoredRollout {
  readonly policy: BindingPolicy;
  readonly state: RolloutState;
  /** Of the PolicyState. */
  readonly resourceVersion: string;
}

const RBAC_DENIAL = /cannot \w+ resource "/;

export function isStaged({ policyIndex }: CacheReader<'policyIndex'>, { name, strategies }: CompiledPolicy): boolean {
  return strategies.rollout.length > 0 || policyIndex.staged.has(name);
}

/** Only if one of the policies is staged, so that the others need no further right. */
export async function loadRollouts(source: QuerySource, policies: readonly CompiledPolicy[]): Promise<void> {
  const { caches } = source;
  if (!policies.some((policy) => isStaged(caches, policy))) return;
  await Promise.all(caches.rollouts.caches.map(async (cache) => source.loadOptional?.(cache)));
}

/** Which of these caches the user may not fill, if any, and what to grant. */
export function rightsLacked(caches: readonly AnyCache[], watch = false): string | undefined {
  const refused = caches.filter(({ failure }) => failure?.status === 403).map(({ source }) => typeKey(source.type));
  if (refused.length === 0) return undefined;
  return `You may not read ${refused.join(', ')}. Grant "list"${watch ? ' and "watch"' : ''} on them.`;
}

/** For a `catch`. An admission webhook may answer 403 too, and no right helps against that. */
export function needs(verb: string, type: ResourceType): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof Error && hasStatus(error, 403) && RBAC_DENIAL.test(error.message))) throw error;
    throw new Error(`You lack a right. Grant "${verb}" on ${typeKey(type)}. ${error.message}`, { cause: error });
  };
}

/** Two reads by name, so that one who may see a single policy can steer it. */
export async function readRollout(wds: KubeClient, name: string): Promise<StoredRollout> {
  const policy = await wds.get<BindingPolicy>(POLICIES, { name }).catch(needs('get', POLICIES));
  if (policy === undefined) throw new Error(noSuchPolicy(name));
  const isInUse =
    strategiesOf(policy.metadata).rollout.length > 0 || strategiesInUse(policy).includes(ROLLOUT_ANNOTATION);
  if (!isInUse) throw new Error(notStaged(name));
  const stored = await wds
    .get<PolicyState>(POLICY_STATES, { name })
    .catch(needs('get', POLICY_STATES))
    .catch(ignoring(404));
  const state = stored?.spec?.policyUid === policy.metadata.uid ? stored.spec.rollout : undefined;
  if (stored === undefined || state === undefined) {
    throw new Error(`Policy ${name} has no rollout yet; "bindery rollout status ${name}" says what it waits for.`);
  }
  return { policy, state, resourceVersion: stored.metadata.resourceVersion };
}

/** Whether a user's text, which is a number or a whole name, means this revision. */
export function isMeant(revision: string, text: string): boolean {
  return revision === text || String(numberInName(revision)) === text;
}

export function noSuchPolicy(name: string): string {
  return `There is no BindingPolicy ${quote(name)}; "bindery status" lists them.`;
}

export function notStaged(name: string): string {
  return (
    `Policy ${name} names no RolloutStrategy in the annotation ${ROLLOUT_ANNOTATION}, so it has no rollout. ` +
    `"bindery wait ${name}" follows its delivery.`
  );
}
