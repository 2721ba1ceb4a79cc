import type { LabelSelector } from '../../api/policy.js';
import { obtain } from '../../util/collections.js';
import { parseDurationMs } from '../../util/duration.js';
import { canonicalJson, isRecord } from '../../util/json.js';
import { quote } from '../../util/text.js';
import {
  EXTENSION,
  pairKey,
  type ControllerRegistration,
  type DeploymentPolicy,
  type Lifecycle,
  type Pair,
  type ResourceSpec,
} from './api.js';
import { isText, problemsOf } from './validation.js';

const DEFAULT_POLICY: DeploymentPolicy = 'OnDemand';
export const DEFAULT_TIMEOUT_MS = 180_000;
/** As Gardener spells it. */
const DEFAULT_TIMEOUT = `${DEFAULT_TIMEOUT_MS / 60_000}m0s`;
const EXTENSION_LIFECYCLE: Lifecycle = {
  reconcile: 'AfterKubeAPIServer',
  delete: 'BeforeKubeAPIServer',
  migrate: 'BeforeKubeAPIServer',
};

/** An add-on that serves the object itself has to be there for as long as the object is. */
const SERVING_LIFECYCLE: Lifecycle = {
  reconcile: 'BeforeKubeAPIServer',
  delete: 'AfterKubeAPIServer',
  migrate: 'AfterKubeAPIServer',
};

export interface Resource extends Pair {
  readonly primary: boolean;
  readonly globallyEnabled: boolean;
  readonly workerlessSupported: boolean;
  readonly reconcileTimeoutMs: number;
  readonly lifecycle: Lifecycle;
}

export interface Registration {
  readonly name: string;
  readonly deleting: boolean;
  readonly resources: readonly Resource[];
  readonly policy: DeploymentPolicy;
  readonly seedSelector: LabelSelector;
  /** The name of its ControllerDeployment. */
  readonly deployment: string | undefined;
  /** While there are any, the other fields are not to be acted on. */
  readonly problems: readonly string[];
}

interface Conflict {
  readonly pair: Pair;
  readonly message: string;
}

export function parseRegistration(object: ControllerRegistration): Registration {
  const deployment = object.spec?.deployment;
  return {
    name: object.metadata.name,
    deleting: object.metadata.deletionTimestamp != null,
    resources: resourcesOf(object),
    policy: deployment?.policy ?? DEFAULT_POLICY,
    seedSelector: deployment?.seedSelector ?? {},
    deployment: deployment?.deploymentRefs?.[0]?.name,
    problems: problemsOf(object),
  };
}

/** Parses them together: one that is in conflict loses the pair and gains a problem. */
export function parseRegistrations(all: readonly ControllerRegistration[]): Registration[] {
  const found = conflicts(all);
  return all.map(parseRegistration).map((registration) => {
    const lost = found.get(registration.name) ?? [];
    const lostKeys = new Set(lost.map(({ pair }) => pairKey(pair)));
    return {
      ...registration,
      resources: registration.resources.filter((resource) => !lostKeys.has(pairKey(resource))),
      problems: [...registration.problems, ...lost.map(({ message }) => message)],
    };
  });
}

/** By name, the registrations that are primary for a pair that another already has. */
export function conflicts(all: readonly ControllerRegistration[]): Map<string, Conflict[]> {
  const holders = new Map<string, string>();
  const found = new Map<string, Conflict[]>();
  const primaries = all.flatMap((object) =>
    primariesOf(object).map((pair) => ({ name: object.metadata.name, pair, rank: rankOf(object, pair) })),
  );
  for (const { name, pair } of primaries.sort((a, b) => (a.rank < b.rank ? -1 : 1))) {
    const holder = obtain(holders, pairKey(pair), () => name);
    if (holder !== name) obtain(found, name, () => []).push({ pair, message: takenBy(holder, pair) });
  }
  return found;
}

/**
 * The lowest rank wins. A registration whose status shows that it has the pair comes first, so that no edit of another
 * takes the pair away.
 */
function rankOf({ metadata, status }: ControllerRegistration, pair: Pair): string {
  const lost = status === undefined || status.errors?.some((error) => error.includes(primaryFor(pair)));
  const rank = lost ? 2 : Number(status.observedGeneration !== metadata.generation);
  // Timestamps count seconds, so the name breaks ties the same way on every replica.
  return `${rank} ${metadata.creationTimestamp} ${metadata.name}`;
}

/** Why a create (no `old`) or an update must be refused. `others` may include the registration itself. */
export function admissionProblems(
  next: ControllerRegistration,
  old: ControllerRegistration | undefined,
  others: readonly ControllerRegistration[],
): string[] {
  // Whatever is wrong with a stored spec, its finalizers must be free to come and go.
  if (old && specText(old) === specText(next)) return [];
  if (old?.metadata.deletionTimestamp) {
    return ['spec cannot change once deletion has started; let it finish, then create the registration again.'];
  }
  const wasPrimary = new Map((old ? resourcesOf(old) : []).map((resource) => [pairKey(resource), resource.primary]));
  const rest = others.filter(({ metadata }) => metadata.name !== next.metadata.name);
  const holders = new Map(rest.flatMap((each) => primariesOf(each).map((pair) => [pairKey(pair), each.metadata.name])));
  const ofPrimaries = resourcesOf(next).flatMap((resource) => {
    const key = pairKey(resource);
    if (wasPrimary.get(key) === resource.primary) return [];
    if (wasPrimary.has(key))
      return [`primary cannot change for ${quote(key)}; remove the resource, then add it again.`];
    const holder = resource.primary ? holders.get(key) : undefined;
    return holder === undefined ? [] : [takenBy(holder, resource)];
  });
  return [...problemsOf(next), ...ofPrimaries];
}

export function missingDeployment(name: string): string {
  return `There is no ControllerDeployment ${quote(name)}; create it, or correct deploymentRefs.`;
}

function specText(object: ControllerRegistration): string {
  return canonicalJson(withDefaults(object).spec ?? {});
}

function takenBy(holder: string, pair: Pair): string {
  const fix = 'remove the pair from one of the two, or register it here with primary: false.';
  return `ControllerRegistration ${quote(holder)} ${primaryFor(pair)} ${fix}`;
}

function primaryFor(pair: Pair): string {
  return `is already primary for ${quote(pairKey(pair))};`;
}

function primariesOf(object: ControllerRegistration): Pair[] {
  return resourcesOf(object).flatMap(({ kind, type, primary }) => (primary ? [{ kind, type }] : []));
}

function resourcesOf({ spec }: ControllerRegistration): Resource[] {
  const listed = Array.isArray(spec?.resources) ? (spec.resources as ResourceSpec[]) : [];
  return listed.filter((each) => isRecord(each) && isText(each.kind) && isText(each.type)).map(resourceFrom);
}

function resourceFrom(spec: ResourceSpec): Resource {
  const isExtension = spec.kind === EXTENSION;
  const options: Partial<ResourceSpec> = isExtension ? spec : {};
  const defaults = isExtension ? EXTENSION_LIFECYCLE : SERVING_LIFECYCLE;
  const { autoEnable, lifecycle } = options;
  return {
    kind: spec.kind,
    type: spec.type,
    primary: spec.primary !== false,
    globallyEnabled: options.globallyEnabled === true || (Array.isArray(autoEnable) && autoEnable.includes('shoot')),
    workerlessSupported: options.workerlessSupported === true,
    reconcileTimeoutMs: parseDurationMs(String(options.reconcileTimeout ?? DEFAULT_TIMEOUT)) ?? 0,
    lifecycle: {
      reconcile: lifecycle?.reconcile ?? defaults.reconcile,
      delete: lifecycle?.delete ?? defaults.delete,
      migrate: lifecycle?.migrate ?? defaults.migrate,
    },
  };
}

/**
 * A copy with Gardener's defaults written out. A mutating webhook sees objects before the schema does, so whatever
 * has the wrong shape is left for the schema to refuse.
 */
export function withDefaults<T extends ControllerRegistration>(registration: T): T {
  if (!isRecord(registration.spec)) return registration;
  const spec: Record<string, unknown> = { ...registration.spec };
  if (Array.isArray(spec.resources)) spec.resources = spec.resources.map(resourceWithDefaults);
  if (spec.deployment != null) spec.deployment = filled(spec.deployment, { policy: DEFAULT_POLICY });
  return { ...registration, spec };
}

function resourceWithDefaults(resource: unknown): unknown {
  if (!isRecord(resource) || resource.kind !== EXTENSION) return filled(resource, { primary: true });
  const lifecycle = filled(resource.lifecycle ?? {}, EXTENSION_LIFECYCLE);
  // Not copied from autoEnable: the copy would stay on after autoEnable was removed.
  const enabling = resource.autoEnable == null ? { globallyEnabled: false } : {};
  return filled({ ...resource, lifecycle }, { primary: true, reconcileTimeout: DEFAULT_TIMEOUT, ...enabling });
}

function filled(given: unknown, defaults: object): unknown {
  if (!isRecord(given)) return given;
  return { ...given, ...Object.fromEntries(Object.entries(defaults).filter(([field]) => given[field] == null)) };
}
