import { describe, refOfKey, type ObjectRef } from '../../api/identity.js';
import { WAIT_FOR_RESTORE } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { hasHealthCheck, whyProgressing, whyUnhealthy } from '../../model/health/gardener.js';
import { hasOwnRules, healthOf, reportedObject } from '../../model/health/health.js';
import { nameOf } from '../../model/object-id.js';
import { contentsOfCached } from '../../model/policy/binding-spec.js';
import { memberGeneration, type Carried } from '../../model/status/currency.js';
import type { Work } from '../../model/work/work.js';
import { parseJson } from '../../util/json.js';
import type { CoreCaches } from './addons.js';
import { worksOfPolicy, type Demand } from './demand.js';

/** What an add-on waits for. Undefined once the workload of one of its users has come far enough. */
export function awaitedWorkload(caches: CoreCaches, cluster: string, users: Demand['users']): string | undefined {
  let why: string | undefined;
  for (const [name, resources] of [...users].sort(([a], [b]) => (a < b ? 1 : -1))) {
    const phases = resources.map(({ lifecycle }) => lifecycle.reconcile);
    if (phases.includes('BeforeKubeAPIServer')) return undefined;
    why = `It waits until the workload of policy ${name} is applied.`;
    if (!isWorkloadApplied(caches, name, cluster)) continue;
    if (phases.includes('AfterKubeAPIServer')) return undefined;
    const unhealthy = firstProblem(caches, worksOfPolicy(caches, name, cluster), 'health');
    if (unhealthy === undefined) return undefined;
    why = `It waits until the workload of policy ${name} is healthy; ${unhealthy}.`;
  }
  return why;
}

/** Whether all that a policy selects is applied on the cluster. */
function isWorkloadApplied(caches: CoreCaches, policy: string, cluster: string): boolean {
  const binding = caches.bindings.items.get(policy);
  const works = worksOfPolicy(caches, policy, cluster);
  if (binding === undefined || works.some((work) => work.applied !== 'all')) return false;
  // The Binding shows what has not reached a work yet.
  const { entries, destinations } = contentsOfCached(binding);
  const carried = new Set(works.flatMap((work) => work.entries.map(({ ref }) => ref.key)));
  const compiled = caches.policy(policy);
  // The Binding also lists the dependencies that go only to other clusters.
  const goesElsewhere = (ref: ObjectRef): boolean =>
    compiled.dependencies !== undefined &&
    compiled.matchObject(ref, caches).verdict === 'no' &&
    caches.follows(compiled, ref, cluster) === 'no';
  const isMissing = (key: string): boolean =>
    !carried.has(key) && isAwaited(caches, refOfKey(key)) && !goesElsewhere(refOfKey(key));
  return destinations.has(cluster) && ![...entries.keys()].some(isMissing);
}

/** An add-on waits neither for an object that Bindery may not read, nor for one whose restore may need the add-on. */
function isAwaited(caches: CoreCaches, ref: ObjectRef): boolean {
  const object = caches.object(ref);
  return caches.sees(ref) && (typeof object === 'string' || !(WAIT_FOR_RESTORE in object.options));
}

/**
 * What is wrong with the first of these works' objects that fails the check, by its WorkStatus. Gardener's rules decide,
 * except for the health of an object that a KindProfile selects and whose status is reported.
 */
export function firstProblem(
  caches: CoreCaches,
  works: readonly Work[],
  check: 'health' | 'rollout',
): string | undefined {
  for (const work of works) {
    for (const entry of work.entries) {
      const why = problemOf(caches, { work, entry }, check);
      if (why !== undefined) return why;
    }
  }
  return undefined;
}

function problemOf(caches: CoreCaches, { work, entry }: Carried, check: 'health' | 'rollout'): string | undefined {
  const { ref, manifest, reported } = entry;
  const type = caches.catalog.find(ref);
  const content = (): KubeObject => parseJson(manifest.text) as KubeObject;
  const byProfile = check === 'health' && reported && hasOwnRules(ref, caches.profiles, content);
  if (!byProfile) {
    if (!type || !hasHealthCheck(nameOf({ apiVersion: manifest.apiVersion, kind: type.kind }))) return undefined;
    if (!reported && type.kind === 'CustomResourceDefinition') return undefined;
  }
  const report = caches.partition.statusesIn(work.cluster).reportFor(ref.key, work.cluster);
  if (report === undefined || (report.observation && report.observation.hash !== manifest.hash)) {
    return `${describe(ref)} has reported no status yet`;
  }
  const live = reportedObject(content(), report.status, memberGeneration(report, { work, entry }));
  // The hub does not serve a kind that only the chart defines.
  const known = type ?? { ...ref, version: '', kind: live.kind, hasStatus: false };
  const gardener = check === 'health' ? whyUnhealthy : whyProgressing;
  const why = byProfile ? healthOf(live, known, caches.profiles).message : gardener(live);
  return why ? `${describe(ref)}: ${why}` : undefined;
}
