// The health of one object on one cluster. The first rule that fits decides.
import { typeKey, type GroupResource } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { ServedType } from '../../kube/discovery.js';
import { valueAt } from '../../util/field-path.js';
import { isRecord, type Fields } from '../../util/json.js';
import { oneLine } from '../../util/text.js';
import { mayBeCustom } from '../catalog.js';
import { matchLabels } from '../policy/selector.js';
import { isUnanswered, type HealthRule, type ProfileLookup, type Unanswered } from '../profile/profile.js';
import { shippedProfile } from '../profile/shipped.js';
import { BUILT_IN } from './built-in.js';
import { healthByRule, mentions } from './by-profile.js';
import { conditionOf, conditionsOf, describeCondition, isLoadBalancer } from './checks.js';
import { isBehind } from './generation.js';
import { failed, HEALTHY, NOT_OBSERVED, progressing, unknown, type Health } from './verdict.js';

export type { Health, HealthState } from './verdict.js';

/** As the member serves it, or else as the hub's catalog has it. An empty `version` means that no server was asked. */
export type HealthType = Pick<ServedType, 'group' | 'version' | 'resource' | 'kind' | 'hasStatus'>;

const MAX_MESSAGE_LENGTH = 600;

/**
 * Never throws. The caller must know that `live` has the content that it asks about. The object must not change
 * afterwards, since CEL's view of it is kept.
 */
export function healthOf(live: KubeObject, type: HealthType, profiles: ProfileLookup): Health {
  const health = decide(live, type, profiles);
  return health === HEALTHY ? health : { ...health, message: oneLine(health.message, MAX_MESSAGE_LENGTH) };
}

/** The member's copy, as far as a WorkStatus tells: the manifest that was delivered, with the reported status. */
export function reportedObject(manifest: object, status: Fields | undefined, generation: number): KubeObject {
  const content = manifest as KubeObject;
  return { ...content, metadata: { ...content.metadata, generation: Math.max(1, generation) }, status };
}

/**
 * False if `healthOf` needs no status for objects of the type, so that the manifest can stand for the member's copy.
 * With the manifest it answers for that one object, and says false more often.
 */
export function dependsOnStatus(type: HealthType, profiles: ProfileLookup, manifest?: object): boolean {
  const own = profiles.profileFor(type);
  if (isUnanswered(own)) return true;
  const found = manifest && ruleFor(manifest, type, profiles);
  if (found && !isUnanswered(found)) return readsObject(found.rule);
  if (manifest === undefined && own?.health.some(readsObject)) return true;
  const [shipped] = shippedProfile(type)?.health ?? [];
  if (shipped) return readsObject(shipped);
  if (typeKey(type) === 'services') return manifest === undefined || isLoadBalancer(manifest);
  return BUILT_IN.has(`${type.group}/${type.kind}`) || (mayBeCustom(type) && hasStatus(type, profiles) !== false);
}

/**
 * Whether the user's KindProfile decides the health of some object of the type, or of the one that `object` gives. One
 * that is invalid does. One that cannot be listed does not, so that add-ons work with rights that predate profiles.
 */
export function hasOwnRules(type: GroupResource, profiles: ProfileLookup, object?: () => object): boolean {
  const own = profiles.profileFor(type);
  if (isUnanswered(own)) return own.reason === 'ProfileInvalid';
  return own?.health.some((rule) => object === undefined || selects(rule, object())) ?? false;
}

function selects({ selector }: HealthRule, object: object): boolean {
  return matchLabels(selector, (object as Partial<KubeObject>).metadata?.labels ?? {}) === 'yes';
}

function readsObject({ healthy, failed }: HealthRule): boolean {
  return healthy.readsObject || failed?.readsObject === true;
}

function decide(live: KubeObject, type: HealthType, profiles: ProfileLookup): Health {
  if (live.metadata.deletionTimestamp) return progressing('Terminating', 'it is being deleted');
  // A profile can turn the test of the generation off, so the profile is looked up before that test.
  const found = ruleFor(live, type, profiles);
  if (isUnanswered(found)) return unknown(found.reason, found.message);
  if (found) {
    const { rule, source } = found;
    const isDated = rule.requireObservedGeneration && readsObject(rule);
    if (isDated && isBehind(live, (condition) => mentions(rule, condition.type))) return NOT_OBSERVED;
    return healthByRule(live, rule, source);
  }
  const builtIn = BUILT_IN.get(`${type.group}/${type.kind}`);
  if (builtIn === undefined && !mayBeCustom(type)) return HEALTHY;
  if (isBehind(live, isStandard)) return NOT_OBSERVED;
  return builtIn?.(live) ?? byConditions(live) ?? withoutSignal(live, type, profiles);
}

/** A user's rule outranks a shipped one, for the objects that it selects. */
function ruleFor(
  object: object,
  type: GroupResource,
  profiles: ProfileLookup,
): { rule: HealthRule; source: string } | Unanswered | undefined {
  const own = profiles.profileFor(type);
  if (isUnanswered(own)) return own;
  const rule = own?.health.find((each) => selects(each, object));
  if (rule) return { rule, source: `KindProfile ${typeKey(type)}` };
  const [shipped] = shippedProfile(type)?.health ?? [];
  return shipped && { rule: shipped, source: `Bindery's profile for ${typeKey(type)}` };
}

/** Stalled and Reconciling say something only while they are true. */
function isStandard({ type, status }: Fields): boolean {
  return type === 'Ready' || ((type === 'Stalled' || type === 'Reconciling') && status === 'True');
}

function byConditions(live: KubeObject): Health | undefined {
  const [stalled, reconciling, ready] = ['Stalled', 'Reconciling', 'Ready'].map((type) => conditionOf(live, type));
  if (stalled?.status === 'True') return failed('Stalled', describeCondition(stalled));
  if (reconciling?.status === 'True') return progressing('Reconciling', describeCondition(reconciling));
  return ready && (ready.status === 'True' ? HEALTHY : progressing('NotReady', describeCondition(ready)));
}

/** A CRD can have a status without the subresource, and discovery shows only the subresource. */
function hasStatus(type: HealthType, profiles: ProfileLookup): boolean | Unanswered {
  return type.hasStatus || (profiles.declaresStatus(type) ?? type.version === '');
}

function withoutSignal(live: KubeObject, type: HealthType, profiles: ProfileLookup): Health {
  const isSilent = !isRecord(live.status) || Object.keys(live.status).length === 0;
  const expectsStatus = !isSilent || hasStatus(type, profiles);
  if (isUnanswered(expectsStatus)) return unknown(expectsStatus.reason, expectsStatus.message);
  if (!expectsStatus) return HEALTHY;
  const profile =
    `{apiVersion: bindery.dev/v1alpha1, kind: KindProfile, metadata: {name: ${typeKey(type)}}, ` +
    `spec: {health: [{healthy: "${isSilent ? 'true' : exampleFor(live)}"}]}}`;
  return isSilent
    ? unknown('NoStatus', `it has no status; check that its operator runs, or, if it never gets one, apply ${profile}`)
    : unknown('NoRule', `it has no condition Ready; say when it is healthy in a profile such as ${profile}`);
}

/** It quotes nothing from the status, so that the message stays the same while that changes. */
function exampleFor(live: KubeObject): string {
  if (conditionsOf(live).length > 0) {
    return "obj.status.conditions.exists(c, c.type == 'Available' && c.status == 'True')";
  }
  return `obj.status.${valueAt(live, ['status', 'state']) === undefined ? 'phase' : 'state'} == 'Running'`;
}
