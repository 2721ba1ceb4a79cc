import type { LabelSelector } from '../../api/policy.js';
import { compileSelectors } from '../../model/policy/selector.js';
import { parseDurationMs } from '../../util/duration.js';
import { isRecord } from '../../util/json.js';
import { quote } from '../../util/text.js';
import {
  DEPLOYMENT_POLICIES,
  EXTENSION,
  pairKey,
  PHASES,
  REMOVAL_PHASES,
  type ControllerRegistration,
  type ResourceSpec,
} from './api.js';

const EXTENSION_ONLY = [
  'globallyEnabled',
  'autoEnable',
  'clusterCompatibility',
  'reconcileTimeout',
  'lifecycle',
  'workerlessSupported',
] as const;
const SELECTOR = 'spec.deployment.seedSelector';

/** What is wrong with a registration taken alone. It repeats the schema's rules, since the CRD may be another's. */
export function problemsOf({ spec }: ControllerRegistration): string[] {
  const resources = spec?.resources ?? [];
  if (!isListOfMaps(resources)) return ['spec.resources is not a list of resources; give each a kind and a type.'];
  const { policy, seedSelector, deploymentRefs } = spec?.deployment ?? {};
  return [
    ...resources.flatMap((resource, index) => resourceProblems(resource, `spec.resources[${index}]`)),
    ...repeats(resources),
    ...oneOf('spec.deployment.policy', policy, DEPLOYMENT_POLICIES),
    ...(seedSelector == null ? [] : selectorProblems(seedSelector, resources)),
    ...referenceProblems(deploymentRefs ?? []),
  ];
}

function isListOfMaps(value: unknown): boolean {
  return Array.isArray(value) && value.every(isRecord);
}

export function isText(value: unknown): boolean {
  return typeof value === 'string' && value !== '';
}

function resourceProblems(resource: ResourceSpec, path: string): string[] {
  const missing = (['kind', 'type'] as const).filter((field) => !isText(resource[field]));
  if (missing.length > 0) return [`${path} has no ${missing.join(' and no ')}; give both kind and type.`];
  const problems = (['primary', 'globallyEnabled', 'workerlessSupported'] as const).flatMap((field) =>
    oneOf(`${path}.${field}`, resource[field], [true, false]),
  );
  if (resource.kind !== EXTENSION) {
    const misplaced = EXTENSION_ONLY.filter((field) => resource[field] != null);
    return [...problems, ...misplaced.map((field) => `${path}.${field} is only for kind Extension; remove it.`)];
  }
  const { reconcileTimeout, lifecycle } = resource;
  if (reconcileTimeout != null && parseDurationMs(String(reconcileTimeout)) === undefined) {
    problems.push(`${path}.reconcileTimeout is not a duration; write it like 30s or 3m0s.`);
  }
  for (const field of ['autoEnable', 'clusterCompatibility'] as const) {
    const types: unknown = resource[field] ?? [];
    if (Array.isArray(types) && types.every((type) => type === 'shoot' || type === 'seed')) continue;
    problems.push(`${path}.${field} is invalid; list shoot, seed or both.`);
  }
  return [
    ...problems,
    ...oneOf(`${path}.lifecycle.reconcile`, lifecycle?.reconcile, PHASES),
    ...oneOf(`${path}.lifecycle.delete`, lifecycle?.delete, REMOVAL_PHASES),
    ...oneOf(`${path}.lifecycle.migrate`, lifecycle?.migrate, REMOVAL_PHASES),
  ];
}

function repeats(resources: readonly ResourceSpec[]): string[] {
  const seen = new Set<string>();
  return resources.map(pairKey).flatMap((key, index) => {
    if (seen.has(key)) return [`spec.resources[${index}] repeats ${quote(key)}; list a pair once.`];
    seen.add(key);
    return [];
  });
}

function selectorProblems(selector: LabelSelector, resources: readonly ResourceSpec[]): string[] {
  if (resources.some(({ primary }) => primary !== false)) {
    return [`${SELECTOR} is forbidden with a primary resource; remove it, or register every resource as not primary.`];
  }
  if (!isSelector(selector)) return [`${SELECTOR} is not a label selector; give matchLabels or matchExpressions.`];
  return compileSelectors([selector], SELECTOR).problems.map((problem) => problem.replace('[0]', ''));
}

function isSelector(selector: unknown): boolean {
  if (!isRecord(selector)) return false;
  const areTexts = (list: unknown): boolean => Array.isArray(list) && list.every((each) => typeof each === 'string');
  const [labels, expressions] = [selector.matchLabels ?? {}, selector.matchExpressions ?? []];
  return (
    isRecord(labels) &&
    areTexts(Object.values(labels)) &&
    Array.isArray(expressions) &&
    expressions.every((each) => isRecord(each) && areTexts([each.key, each.operator]) && areTexts(each.values ?? []))
  );
}

function referenceProblems(references: readonly { name: string }[]): string[] {
  const isValid = isListOfMaps(references) && references.length <= 1 && references.every(({ name }) => isText(name));
  return isValid ? [] : ['spec.deployment.deploymentRefs is invalid; list at most one ControllerDeployment, by name.'];
}

function oneOf(path: string, value: unknown, allowed: readonly (string | boolean)[]): string[] {
  if (value == null || allowed.some((each) => each === value)) return [];
  return [`${path} is invalid; use one of ${allowed.join(', ')}.`];
}
