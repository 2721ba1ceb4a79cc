import { isDnsLabel } from '../../api/identity.js';
import { period, positive, type ResourceOptions } from '../../model/settings.js';
import { quote } from '../../util/text.js';

export type ResourceSettings = Readonly<Required<Omit<ResourceOptions, 'target'>>>;

export const ALL = '*';
export const DEFAULT_CLASS = 'resources';
const COLLECTOR_FLAG = '--resources-garbage-collector';

export function resourceSettingsFrom(given: ResourceOptions = {}, restrictToNamespace?: string): ResourceSettings {
  const settings = {
    namespaces: namespacesFrom(given.namespaces ?? []),
    class: given.class || DEFAULT_CLASS,
    clusterId: given.clusterId ?? '',
    alwaysUpdate: given.alwaysUpdate ?? false,
    workers: positive('--resources-workers', given.workers ?? 5),
    syncPeriodMs: period('--resources-sync-period', given.syncPeriodMs ?? 60_000),
    garbageCollector: given.garbageCollector ?? false,
    garbageCollectorPeriodMs: period(`${COLLECTOR_FLAG}-period`, given.garbageCollectorPeriodMs ?? 3_600_000),
    garbageCollectorMinAgeMs: period(`${COLLECTOR_FLAG}-min-age`, given.garbageCollectorMinAgeMs ?? 600_000, 0),
  };
  const outside = settings.namespaces.find((name) => name !== (restrictToNamespace ?? name));
  if (outside !== undefined) {
    const restriction = `--restrict-to-namespace is ${restrictToNamespace}`;
    throw new Error(`--resources-namespaces has ${quote(outside)}, but ${restriction}: list only that.`);
  }
  // It ends a finalizer, whose name may have 63 characters.
  if (!/^(?:\*|[\w.-]{0,36}[A-Za-z\d])$/.test(settings.class)) {
    throw new Error(`--resource-class ${quote(settings.class)} is not valid: use up to 37 letters, digits and "-_.".`);
  }
  return settings;
}

function namespacesFrom(given: readonly string[]): string[] {
  const names = [...new Set(given)].filter((name) => name !== '').sort();
  const advice = 'list those whose users may have its rights, or give "*"';
  if (names.length === 0) throw new Error(`The resources controller needs --resources-namespaces: ${advice}.`);
  const invalid = names.find((name) => name !== ALL && !isDnsLabel(name));
  if (invalid !== undefined) throw new Error(`--resources-namespaces: ${quote(invalid)} is not a namespace's name.`);
  return names.includes(ALL) ? [ALL] : names;
}
