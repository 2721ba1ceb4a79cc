import type { Option } from 'commander';
import type { ControllerOptions } from '../cluster/controller.js';
import { booleanFlag, countFlag, durationFlag, flag, parseList } from './flags.js';
import { optionalSource } from './hub-flags.js';

export interface ResourcesFlags {
  resourcesNamespaces?: string[];
  resourcesTargetKubeconfig?: string;
  resourcesTargetContext?: string;
  resourceClass?: string;
  clusterId?: string;
  resourcesAlwaysUpdate?: boolean;
  resourcesWorkers?: number;
  resourcesSyncPeriod?: number;
  resourcesGarbageCollector?: boolean;
  resourcesGarbageCollectorPeriod?: number;
  resourcesGarbageCollectorMinAge?: number;
}

export function resourcesFlags(): Option[] {
  return [
    flag(
      '--resources-namespaces <list>',
      'where the resources controller reads ManagedResources; * for all',
      parseList,
    ),
    flag('--resources-target-kubeconfig <file>', "the server for ManagedResources' objects; without it, the WDS"),
    flag('--resources-target-context <name>', "a context in that file, or else in the WDS's"),
    flag('--resource-class <class>', 'the class of ManagedResources to serve; * for all (default: resources)'),
    flag('--cluster-id <id>', 'goes in front of origin annotations; <cluster> or <default> reads it from the WDS'),
    booleanFlag('--resources-always-update', 'write each object every sync period, even if nothing differs'),
    countFlag('--resources-workers', 'most ManagedResources worked on at once (default: 5)'),
    durationFlag('--resources-sync-period', 'time between checks for what no watch shows (default: 1m)'),
    booleanFlag('--resources-garbage-collector', 'delete collectable ConfigMaps and Secrets that nothing refers to'),
    durationFlag('--resources-garbage-collector-period', 'time between collections (default: 1h)'),
    durationFlag('--resources-garbage-collector-min-age', 'the least age of what is collected (default: 10m)'),
  ];
}

export function resourcesOptions(flags: ResourcesFlags, wdsKubeconfig?: string): ControllerOptions['resources'] {
  return {
    namespaces: flags.resourcesNamespaces,
    target: optionalSource(flags.resourcesTargetKubeconfig, flags.resourcesTargetContext, wdsKubeconfig),
    class: flags.resourceClass,
    clusterId: flags.clusterId,
    alwaysUpdate: flags.resourcesAlwaysUpdate,
    workers: flags.resourcesWorkers,
    syncPeriodMs: flags.resourcesSyncPeriod,
    garbageCollector: flags.resourcesGarbageCollector,
    garbageCollectorPeriodMs: flags.resourcesGarbageCollectorPeriod,
    garbageCollectorMinAgeMs: flags.resourcesGarbageCollectorMinAge,
  };
}
