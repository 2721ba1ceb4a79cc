import { modeOf, statusRequestFor, type StatusRequest } from '../../../features/status/status-request.js';
import type { Hub } from '../../../hub/hub.js';
import type { ObjectInfo } from '../../../model/object-info.js';
import type { Facts } from '../../../model/policy/compiled-policy.js';
import { isCurrent } from '../../../model/status/currency.js';
import { entryIn } from '../../../model/work/packing.js';
import { count, someOf } from '../../../util/text.js';
import { gapsIn } from '../gaps.js';
import type { Stage, Trip } from './stages.js';

/** The controller's rule, asked of a view of the Hub in which the object is as it was just read. */
export function wishFor(hub: Hub, facts: Facts, object: ObjectInfo): StatusRequest | 'unknown' {
  const view = Object.assign(Object.create(hub) as Hub, {
    object: (ref) => facts.object(ref),
    namespaceOf: () => 'unknown',
  } satisfies Partial<Hub>);
  return statusRequestFor(view, object);
}

export function statusStage({ hub, object, cluster }: Trip, wish: StatusRequest | 'unknown'): Stage {
  const ends = (state: Stage['state'], message: string): Stage => ({ stage: 'status', state, message });
  if (wish === 'unknown') return ends('unknown', 'what the policies ask of its status is not known');
  const returned = wish.qualified.includes(cluster);
  const collecting = wish.collections.filter(({ clusters }) => clusters.includes(cluster));
  if (!returned && collecting.length === 0) return ends('skipped', 'no policy asks for its status');
  if (returned && modeOf(wish) === 'cleared') {
    const reach = `${count(wish.qualified.length, 'cluster')} (${someOf(wish.qualified)})`;
    const fix = 'select one, or use wantMultiWECReportedState';
    return ends('stopped', `${someOf(wish.singleton)} wants singleton status, but it goes to ${reach}; ${fix}`);
  }
  const [gap] = gapsIn(hub, [hub.workStatuses, ...(collecting.length > 0 ? [hub.collectors, hub.combined] : [])]);
  if (gap !== undefined) return ends('unknown', gap);
  for (const name of collecting.flatMap(({ collectors }) => collectors)) {
    const collector = hub.collectors.items.get(name);
    if (collector === undefined) return ends('stopped', `there is no StatusCollector ${name}; create it`);
    const [error] = collector.status?.errors ?? [];
    if (error !== undefined) return ends('stopped', `StatusCollector ${name} is invalid: ${error}`);
  }
  const report = hub.workStatuses.reportFor(object.key, cluster);
  if (report === undefined) return ends('waiting', `${cluster} has written no WorkStatus for it yet`);
  const isAboutPresent = hub.carriers(object.key, cluster).some((work) => {
    const entry = entryIn(work, object.key);
    // The member of a createOnly object is not meant to follow edits.
    return entry !== undefined && (entry.createOnly || isCurrent(report, { work, entry }));
  });
  if (!isAboutPresent) {
    return ends(
      'waiting',
      `WorkStatus ${report.key} is older than the content; its controller on ${cluster} has not reported a newer observedGeneration`,
    );
  }
  const combined = collecting.length > 0 ? [...hub.combined.bySubject.get(object.key)].map(({ key }) => key) : [];
  if (combined.length < collecting.length) return ends('waiting', 'its CombinedStatus is not written yet');
  const uses = [
    ...(returned ? [`to be ${modeOf(wish)} onto the hub's object`] : []),
    ...(combined.length > 0 ? [`for CombinedStatus ${someOf(combined.sort())}`] : []),
  ];
  return ends('done', `WorkStatus ${report.key} reports it, ${uses.join(' and ')}`);
}
