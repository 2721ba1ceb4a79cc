import { isDnsLabel } from '../api/identity.js';
import { quote } from '../util/text.js';

export type ControllerName = 'binding' | 'transport' | 'member' | 'status' | 'resources' | 'addons';

export interface Settings {
  readonly wdsName: string;
  /** Undefined means every group. */
  readonly apiGroups: readonly string[] | undefined;
  readonly controllers: readonly ControllerName[];
  readonly holdRemovals: boolean;
  readonly adopt: boolean;
  readonly maxSizeWrapped: number;
  readonly maxNumWrapped: number;
  /** The one namespace whose workloads are read. Undefined means all, and cluster-scoped ones too. */
  readonly restrictToNamespace: string | undefined;
  /** 0 means never. */
  readonly resyncPeriodMs: number;
  readonly readinessProbeIntervalMs: number;
  /** Undefined means no limit, here and below. */
  readonly maxNumRequeues: number | undefined;
  readonly numThreads: number | undefined;
}

const MIN_PERIOD_MS = 100;
const WEEK_MS = 7 * 24 * 3_600_000;
const DEFAULT_CONTROLLERS: readonly ControllerName[] = ['binding', 'transport', 'member', 'status'];
const CONTROLLERS: readonly ControllerName[] = [...DEFAULT_CONTROLLERS, 'resources', 'addons'];

export const DEFAULTS = {
  wdsName: 'wds1',
  controllers: DEFAULT_CONTROLLERS,
  // OCM's webhook refuses more.
  maxSizeWrapped: 500 * 1024,
  // A work's record of its objects must fit in the 256 KiB that annotations may take.
  maxNumWrapped: 1000,
  readinessProbeIntervalMs: 10_000,
} as const;

export function settingsFrom(given: Partial<Settings>): Settings {
  const wdsName = given.wdsName ?? DEFAULTS.wdsName;
  if (wdsName.length > 63 || !wdsName.split('.').every(isDnsLabel)) {
    const advice = 'use at most 63 lower-case letters, digits, "-" and "."';
    throw new Error(`The WDS name ${JSON.stringify(wdsName)} is not valid: ${advice}.`);
  }
  const controllers = given.controllers ?? DEFAULTS.controllers;
  const unknown = controllers.find((name) => !CONTROLLERS.includes(name));
  const choices = `choose from ${CONTROLLERS.join(', ')}`;
  if (unknown !== undefined) throw new Error(`There is no controller ${JSON.stringify(unknown)}: ${choices}.`);
  if (controllers.length === 0) throw new Error(`No controller is named: ${choices}.`);
  if (controllers.includes('addons') && !controllers.includes('transport')) {
    throw new Error('The addons controller orders its work with deliveries, so add transport to the controllers.');
  }
  const maxSizeWrapped = positive('max-size-wrapped', given.maxSizeWrapped ?? DEFAULTS.maxSizeWrapped);
  if (maxSizeWrapped > DEFAULTS.maxSizeWrapped) {
    throw new Error(`max-size-wrapped is ${maxSizeWrapped}, but OCM takes at most ${DEFAULTS.maxSizeWrapped} bytes.`);
  }
  const maxNumWrapped = positive('max-num-wrapped', given.maxNumWrapped ?? DEFAULTS.maxNumWrapped);
  const { resyncPeriodMs = 0, readinessProbeIntervalMs = DEFAULTS.readinessProbeIntervalMs } = given;
  const { maxNumRequeues, numThreads, restrictToNamespace } = given;
  if (maxNumRequeues !== undefined && !(Number.isSafeInteger(maxNumRequeues) && maxNumRequeues >= 0)) {
    throw new Error(`max-num-requeues is ${maxNumRequeues}: give a whole number, or leave it out for no limit.`);
  }
  if (restrictToNamespace && !isDnsLabel(restrictToNamespace)) {
    throw new Error(`restrict-to-namespace is ${quote(restrictToNamespace)}: give the name of one namespace.`);
  }
  return {
    wdsName,
    apiGroups: given.apiGroups?.length ? given.apiGroups : undefined,
    controllers,
    holdRemovals: given.holdRemovals ?? false,
    adopt: given.adopt ?? false,
    maxSizeWrapped,
    maxNumWrapped: Math.min(maxNumWrapped, DEFAULTS.maxNumWrapped),
    restrictToNamespace: restrictToNamespace || undefined,
    resyncPeriodMs: resyncPeriodMs === 0 ? 0 : period('resync-period', resyncPeriodMs),
    readinessProbeIntervalMs: period('readiness-probe-interval', readinessProbeIntervalMs),
    maxNumRequeues,
    numThreads: numThreads === undefined ? undefined : positive('num-threads', numThreads),
  };
}

export function period(name: string, valueMs: number, minMs = MIN_PERIOD_MS): number {
  if (valueMs >= minMs && valueMs <= WEEK_MS) return valueMs;
  throw new Error(`${name} is ${valueMs} ms: give from ${minMs}ms up to 168h.`);
}

export function positive(name: string, value: number): number {
  if (!Number.isSafeInteger(value) || value < 1) throw new Error(`${name} is ${value}: give a whole number above 0.`);
  return value;
}

/** A kubeconfig file's path, or a path and a context. Either may be left to kubectl's rules. */
export type Kubeconfig = string | { path?: string; context?: string };

export interface ResourceOptions {
  /** Where ManagedResources and their Secrets are read; `['*']` for everywhere. */
  namespaces?: readonly string[];
  /** `*` takes every class. */
  class?: string;
  /** Goes in front of each origin. `<cluster>` and `<default>` read it from the WDS. */
  clusterId?: string;
  alwaysUpdate?: boolean;
  workers?: number;
  syncPeriodMs?: number;
  garbageCollector?: boolean;
  garbageCollectorPeriodMs?: number;
  garbageCollectorMinAgeMs?: number;
  /** The cluster that objects are applied to. It defaults to the WDS. */
  target?: Kubeconfig;
}
