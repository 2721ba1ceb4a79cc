import { isDnsLabel } from '../../api/identity.js';
import type { ResourceOptions } from '../../model/settings.js';
import { quote } from '../../util/text.js';

export type ResourceSettings = Readonly<Required<Omit<ResourceOptions, 'target'>>>;

export const ALL = '*';
export const DEFAULT_CLASS = 'resources';

const MIN_PERIOD_MS = 100;
const WEEK_MS = 7 * 24 * 3_600_000;

export function resourceSettingsFrom(given: ResourceOptions = {}, restrictToNamespace?: string): ResourceSettings {
  const settings = {
    namespaces: namespacesFrom(given.namespaces ?? []),
    class: given.class || DEFAULT_CLASS,
    clusterId: given.clusterId ?? '',
    alwaysUpdate: given.alwaysUpdate ?? false,
    workers: given.workers ?? 5,
    syncPeriodMs: duration('sync-period', given.syncPeriodMs ?? 60_000, MIN_PERIOD_MS),
    garbageCollector: given.garbageCollector ?? false,
    garbageCollectorPeriodMs: duration(
      'garbage-collector-period',
      given.garbageCollectorPeriodMs ?? 3_600_000,
      MIN_PERIOD_MS,
    ),
    garbageCollectorMinAgeMs: duration('garbage-collector-min-age', given.garbageCollectorMinAgeMs ?? 600_000, 0),
  };
  const outside = settings.namespaces.find((name) => name !== (restrictToNamespace ?? name));
  if (outside !== undefined) {
    throw new Error(
      `--resources-namespaces has ${quote(outside)}, but --restrict-to-namespace is ${restrictToNamespace}: list only that.`,
    );
  }
  // It ends a finalizer, whose name may have 63 characters.
  if (!/^(?:\*|[\w.-]{0,36}[A-Za-z\d])$/.test(settings.class)) {
    throw new Error(`--resource-class ${quote(settings.class)} is not valid: use up to 37 letters, digits and "-_.".`);
  }
  if (!Number.isSafeInteger(settings.workers) || settings.workers < 1) {
    throw new Error(`--resources-workers is ${settings.workers}: give a whole number above 0.`);
  }
  return settings;
}

function namespacesFrom(given: readonly string[]): string[] {
  const names = [...new Set(given)].filter((name) => name !== '').sort();
  if (names.length === 0) {
    throw new Error(
      'The resources controller needs --resources-namespaces: list those whose users may have its rights, or give "*".',
    );
  }
  const invalid = names.find((name) => name !== ALL && !isDnsLabel(name));
  if (invalid !== undefined) throw new Error(`--resources-namespaces: ${quote(invalid)} is not a namespace's name.`);
  return names.includes(ALL) ? [ALL] : names;
}

function duration(name: string, valueMs: number, minMs: number): number {
  if (valueMs >= minMs && valueMs <= WEEK_MS) return valueMs;
  throw new Error(`--resources-${name} is ${valueMs} ms: give from ${minMs}ms up to 168h.`);
}
