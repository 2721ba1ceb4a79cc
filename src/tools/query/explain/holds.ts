import { WAIT_FOR_RESTORE } from '../../../api/marks.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { WORK_STATUSES } from '../../../api/well-known.js';
import { WorkStatusCache } from '../../../cache/work-status-cache.js';
import { INSTALLATIONS, type ControllerInstallation } from '../../../features/addons/api.js';
import { conditionOf, usersIn } from '../../../features/addons/record.js';
import { restoreGate } from '../../../features/restore/restore.js';
import type { Hub } from '../../../hub/hub.js';
import type { KubeClient } from '../../../kube/client.js';
import type { ObjectInfo } from '../../../model/object-info.js';
import type { Wait } from '../../../model/wait.js';
import { take } from '../observer.js';

export type WaitsOn = (cluster: string, policies: readonly string[]) => Wait[];

/** What an object may be held back for. What cannot be read is left out: the policy's status still tells of it. */
export async function readWaits(hub: Hub, object: ObjectInfo): Promise<WaitsOn> {
  const served = hub.catalog.find(INSTALLATIONS) !== undefined;
  const [installations = [], reports] = await Promise.all([
    served ? (listAll(hub.wds, INSTALLATIONS) as Promise<ControllerInstallation[] | undefined>) : [],
    WAIT_FOR_RESTORE in object.options ? readReports(hub) : undefined,
  ]);
  return (cluster, policies) => {
    const gate = reports && restoreGate({ caches: hub, settings: hub.settings }, object, cluster, reports);
    const ofAddons = installations
      .filter(
        (each) => each.spec.seedRef.name === cluster && policies.some((name) => Object.hasOwn(usersIn(each), name)),
      )
      .flatMap((installation) => waitFor(installation) ?? []);
    return [...ofAddons, ...(typeof gate === 'object' && 'message' in gate ? [gate] : [])];
  };
}

function waitFor(installation: ControllerInstallation): Wait | undefined {
  const { registrationRef, seedRef } = installation.spec;
  const [valid, healthy] = [conditionOf(installation, 'Valid'), conditionOf(installation, 'Healthy')];
  const comesSecond = conditionOf(installation, 'Installed')?.reason === 'WaitingForWorkload';
  if (healthy?.status !== 'False' || comesSecond) return undefined;
  const cause = valid?.status === 'False' ? valid : healthy;
  const failed = cause === valid || healthy.reason === 'TimedOut';
  const message = `Add-on ${registrationRef.name} ${failed ? 'has failed' : 'is not ready'}. ${cause.message}`;
  return { cluster: seedRef.name, message, failed };
}

async function readReports(hub: Hub): Promise<WorkStatusCache | undefined> {
  if (hub.workStatuses.synced) return hub.workStatuses;
  const objects = await listAll(hub.its, WORK_STATUSES);
  if (objects === undefined) return undefined;
  const reports = new WorkStatusCache(hub.its, hub.settings.wdsName);
  take(
    reports,
    objects.map((object) => reports.source.slim(object)),
    '0',
  );
  return reports;
}

async function listAll(client: KubeClient, type: ResourceType): Promise<KubeObject[] | undefined> {
  const objects: KubeObject[] = [];
  try {
    for await (const { items } of client.list(type, {})) objects.push(...items);
    return objects;
  } catch {
    return undefined;
  }
}
