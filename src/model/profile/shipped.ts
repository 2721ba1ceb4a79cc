// Profiles for common custom kinds that the conditions Stalled, Reconciling and Ready do not describe.
import { typeKey, type GroupResource } from '../../api/identity.js';
import type { HealthRuleSpec } from '../../api/kind-profile.js';
import { obtain } from '../../util/collections.js';
import { compileProfile } from './compile.js';
import type { Profile } from './profile.js';

const CONDITIONS = 'obj.status.conditions';
const CURRENT = 'c.observedGeneration >= obj.metadata.generation';
const listOf = (words: readonly string[]): string => `[${words.map((word) => `'${word}'`).join(', ')}]`;
const is = (type: string, status: string): string => `c.type == '${type}' && c.status == '${status}'`;
const some = (...tests: string[]): string => `${CONDITIONS}.exists(c, ${tests.join(' && ')})`;
const because = (...reasons: string[]): string => `c.reason in ${listOf(reasons)}`;

/** Like the built-in rules it gives a condition's reason and never its message, which may quote a Secret. */
const DESCRIPTION = "'its condition ' + c.type + ' is ' + c.status + (has(c.reason) ? ' (' + c.reason + ')' : '')";
const firstUntrue = (...types: string[]): string =>
  `${listOf(types)}.map(t, ${CONDITIONS}.filter(c, c.type == t && c.status != 'True'))` +
  `.filter(found, size(found) > 0)[0].map(c, ${DESCRIPTION})[0]`;

/** It has no Ready, and its controller sums everything up in the phase. */
const argoRollout: HealthRuleSpec = {
  healthy: "obj.status.phase == 'Healthy'",
  failed: "obj.status.phase == 'Degraded'",
  message: "'its phase is ' + obj.status.phase",
};

/** Ready is only false when issuing has failed. A certificate that is still valid stays Healthy if its renewal fails. */
const certificate: HealthRuleSpec = {
  healthy: some(is('Ready', 'True')),
  failed: `${some(is('Issuing', 'False'))} && !${some(is('Ready', 'True'))}`,
  message: firstUntrue('Issuing', 'Ready'),
};

/** Flux records the generation only on success, and keeps Reconciling true while it retries a failure. */
const kustomization: HealthRuleSpec = {
  requireObservedGeneration: false,
  healthy: some(is('Ready', 'True'), CURRENT),
  failed: `${some(is('Stalled', 'True'), CURRENT)} || ${some(
    is('Ready', 'False'),
    CURRENT,
    because('BuildFailed', 'ReconciliationFailed', 'HealthCheckFailed', 'PruneFailed'),
  )}`,
  message: firstUntrue('Ready'),
};

/** A repository of type oci is only data, and gets no status. */
const helmRepository: HealthRuleSpec = {
  requireObservedGeneration: false,
  healthy: `(has(obj.spec.type) && obj.spec.type == 'oci') || ${some(is('Ready', 'True'), CURRENT)}`,
  failed: some(is('Stalled', 'True'), CURRENT),
  message: firstUntrue('Ready'),
};

/** Listeners that are not valid are no failure, since they often wait for a certificate. */
const gateway: HealthRuleSpec = {
  healthy: `${some(is('Accepted', 'True'), "c.reason != 'ListenersNotValid'")} && ${some(is('Programmed', 'True'))}`,
  failed: some(is('Accepted', 'False'), because('Invalid', 'InvalidParameters', 'UnsupportedAddress')),
  message: firstUntrue('Accepted', 'Programmed'),
};

const gatewayClass: HealthRuleSpec = {
  healthy: some(is('Accepted', 'True')),
  failed: some(is('Accepted', 'False'), because('InvalidParameters', 'Unsupported', 'UnsupportedVersion')),
  message: firstUntrue('Accepted'),
};

const ofParent = (...tests: string[]): string => `p.conditions.exists(c, ${[...tests, CURRENT].join(' && ')})`;
const ROUTE_FAULT = `(${is('Accepted', 'False')} || ${is('ResolvedRefs', 'False')} || ${is('PartiallyInvalid', 'True')})`;

/** A route has conditions for each parent. Those of a former parent may stay behind, with an earlier generation. */
const route: HealthRuleSpec = {
  healthy:
    `size(obj.status.parents.filter(p, ${ofParent(is('Accepted', 'True'))})) >= ` +
    `(has(obj.spec.parentRefs) && size(obj.spec.parentRefs) > 0 ? size(obj.spec.parentRefs) : 1) && ` +
    `!obj.status.parents.exists(p, ${ofParent(ROUTE_FAULT)})`,
  failed: `obj.status.parents.exists(p, ${ofParent(
    is('Accepted', 'False'),
    because('UnsupportedValue', 'IncompatibleFilters', 'NoMatchingListenerHostname'),
  )})`,
  message:
    `obj.status.parents.filter(p, ${ofParent(ROUTE_FAULT)})[0]` +
    `.conditions.filter(c, ${ROUTE_FAULT}).map(c, ${DESCRIPTION})[0]`,
};

const monitor: HealthRuleSpec = {
  healthy:
    `${some(is('Available', 'True'))} && ${some(is('Reconciled', 'True'))} && ` +
    'obj.status.updatedReplicas >= obj.status.replicas',
  failed: some(is('Reconciled', 'False')),
  message: firstUntrue('Reconciled', 'Available'),
};

const sealedSecret: HealthRuleSpec = {
  healthy: some(is('Synced', 'True')),
  failed: some(is('Synced', 'False')),
  message: firstUntrue('Synced'),
};

/** The type has a status, which its operator writes only when that is turned on. */
const onceApplied: HealthRuleSpec = { healthy: 'true' };

const inGroup = (group: string, resources: string, rule: HealthRuleSpec): [string, HealthRuleSpec][] =>
  resources.split(' ').map((resource) => [typeKey({ group, resource }), rule]);

export const SHIPPED: ReadonlyMap<string, HealthRuleSpec> = new Map([
  ...inGroup('argoproj.io', 'rollouts', argoRollout),
  ...inGroup('bitnami.com', 'sealedsecrets', sealedSecret),
  ...inGroup('cert-manager.io', 'certificates', certificate),
  ...inGroup('gateway.networking.k8s.io', 'gatewayclasses', gatewayClass),
  ...inGroup('gateway.networking.k8s.io', 'gateways', gateway),
  ...inGroup('gateway.networking.k8s.io', 'httproutes grpcroutes', route),
  ...inGroup('kustomize.toolkit.fluxcd.io', 'kustomizations', kustomization),
  ...inGroup('source.toolkit.fluxcd.io', 'helmrepositories', helmRepository),
  ...inGroup('monitoring.coreos.com', 'prometheuses alertmanagers', monitor),
  ...inGroup('monitoring.coreos.com', 'servicemonitors podmonitors probes prometheusrules', onceApplied),
  ...inGroup('networking.istio.io', 'virtualservices destinationrules gateways serviceentries sidecars', onceApplied),
  ...inGroup('security.istio.io', 'authorizationpolicies peerauthentications requestauthentications', onceApplied),
]);

const compiled = new Map<string, Profile>();

/** Each is compiled at its first use, so that a process that meets none of these kinds never loads CEL. */
export function shippedProfile(type: GroupResource): Profile | undefined {
  const name = typeKey(type);
  const rule = SHIPPED.get(name);
  return rule && obtain(compiled, name, () => compileProfile(name, { health: [rule] }));
}
