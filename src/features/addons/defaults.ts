import { isRecord } from '../../util/json.js';
import { EXTENSION, type ControllerRegistration, type DeploymentPolicy, type Lifecycle } from './api.js';

export const DEFAULT_POLICY: DeploymentPolicy = 'OnDemand';
export const DEFAULT_TIMEOUT_MS = 180_000;
/** As Gardener spells it. */
export const DEFAULT_TIMEOUT = `${DEFAULT_TIMEOUT_MS / 60_000}m0s`;
export const EXTENSION_LIFECYCLE: Lifecycle = {
  reconcile: 'AfterKubeAPIServer',
  delete: 'BeforeKubeAPIServer',
  migrate: 'BeforeKubeAPIServer',
};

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
