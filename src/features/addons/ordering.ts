import { isListing } from '../../cache/cache.js';
import type { Destination } from '../../model/gates.js';
import { isRemovalPermitted } from '../../model/removal-record.js';
import type { Wait } from '../../model/wait.js';
import type { Manifest } from '../../model/work/manifest.js';
import type { Work } from '../../model/work/work.js';
import { holdsCrds } from './addon-work.js';
import type { Addons, AddonView, CoreCaches, Installation } from './addons.js';
import { pairKey } from './api.js';
import { demandFor, departureOf, needsOn, seedOf } from './demand.js';
import { Dependants } from './dependants.js';
import { conditionOf, orphaningUsers, usersIn, type Users } from './installation.js';
import { neededResources } from './needs.js';
import type { Registration } from './registration.js';
import { needsOnCluster } from './staged-needs.js';

interface AddonWait extends Wait {
  /** The workload's new objects stay out of the mailbox. Otherwise it is the add-on that comes second. */
  readonly holds: boolean;
  /** What the add-on serves, by `pairKey`. */
  readonly pairs: readonly string[];
}

/** The add-ons that a policy needs on a cluster, and that are not healthy there. */
export function addonWaits(view: AddonView, { policy, cluster }: Destination): AddonWait[] | 'unknown' {
  const { caches, addons } = view;
  const record = caches.cluster(cluster);
  if (record === 'absent') return [];
  const unlisted = addons.essentials.find(({ synced }) => !synced);
  if (unlisted?.failure) {
    const message = `It is not known which add-ons it needs. ${unlisted.failure.error.message}`;
    return [{ cluster, message, failed: true, holds: true, pairs: [] }];
  }
  const needs = needsOnCluster(view, policy, cluster);
  if (unlisted || needs === 'unknown' || record === 'unknown') return 'unknown';
  return [...addons.registrations.values()].flatMap((registration) => {
    const resources = neededResources(registration, seedOf(record), needs);
    if (resources.length === 0 || registration.deployment === undefined) return [];
    const first = resources.some(({ lifecycle }) => lifecycle.reconcile === 'BeforeKubeAPIServer');
    return waitFor(addons, registration, cluster, first) ?? [];
  });
}

/** `first` if the add-on must be healthy before the workload goes. Otherwise its CRDs are enough. */
function waitFor(addons: Addons, registration: Registration, cluster: string, first: boolean): AddonWait | undefined {
  const { name, resources, problems } = registration;
  const [problem] = problems;
  const installation = addons.installation(name, cluster);
  const [valid, crds, healthy] = ['Valid', 'CRDsApplied', 'Healthy'].map((type) => conditionOf(installation, type));
  const invalid = problem ?? (valid?.status === 'False' ? valid.message : undefined);
  // One that runs goes on running, whatever is wrong with its next version.
  const ready = first ? healthy?.status === 'True' : crds?.status === 'True' || invalid !== undefined;
  // Each start pulls the chart again, so a registry that is down says nothing about the version that runs.
  const isValid = invalid === undefined || (problem === undefined && valid?.reason === 'PullFailed');
  if (isValid && healthy?.status === 'True') return undefined;
  const failed = invalid !== undefined || healthy?.reason === 'TimedOut';
  const why = invalid ?? healthy?.message ?? 'It is about to be installed.';
  const message = `Add-on ${name} ${failed ? 'has failed' : 'is not ready'}. ${why}`;
  return { cluster, message, failed, holds: !ready, pairs: resources.map(pairKey) };
}

/** One add-on on one member. */
interface InstalledAddon {
  readonly cluster: string;
  readonly registration: Registration | undefined;
  readonly users: Users;
  readonly dependants: Dependants;
}

/** Why the add-on must stay although it is not required. Its CRDs stay for as long as any workload that used it. */
export function reasonToStay(
  caches: CoreCaches,
  { cluster, registration, users, dependants }: InstalledAddon,
  works: readonly Work[],
  what: 'controller' | 'crds',
): string | undefined {
  const dependant = dependants.findIn(caches, cluster, works);
  if (dependant !== undefined) return `${dependant} still needs it`;
  const [orphaning] = registration && !registration.deleting ? orphaningUsers(caches, users) : [];
  if (orphaning !== undefined) {
    return `policy ${orphaning} has left its objects there. Once they are gone, delete this ControllerInstallation`;
  }
  for (const [policy, order] of Object.entries(users)) {
    const own = works.filter(({ binding }) => binding === policy);
    const departure = own.length > 0 ? departureOf(caches, caches.policy(policy), cluster) : undefined;
    if (departure === undefined) continue;
    if (what === 'crds' || order[departure] === 'AfterKubeAPIServer')
      return `the workload of policy ${policy} goes first`;
    if (isHeldByLimit(caches, policy, own)) return `the removals of policy ${policy} wait for approval`;
  }
  return undefined;
}

function isHeldByLimit(caches: CoreCaches, policy: string, works: readonly Work[]): boolean {
  const metadata = caches.policies.items.get(policy)?.metadata;
  const isHeld = ({ entries, cluster }: Work): boolean =>
    entries.some(({ ref: { key } }) => !isRemovalPermitted(metadata, { key, cluster }));
  return caches.policy(policy).guards.limit !== undefined && works.some((work) => !work.terminating && isHeld(work));
}

/** Whether a workload that is leaving a cluster keeps this object until an add-on has gone. */
export function isKeptForAddon(view: AddonView, { policy, cluster }: Destination, manifest: Manifest): boolean {
  const { caches, addons } = view;
  const departure = departureOf(caches, policy, cluster);
  const record = caches.cluster(cluster);
  // A member that is gone or silent would keep the policy for ever.
  if (!departure || typeof record === 'string' || record.unreachable !== undefined) return false;
  if (!addons.synced) return true;
  const first = [...addons.installations.under(cluster)].filter(
    (installation) => usersIn(installation)[policy.name]?.[departure] === 'BeforeKubeAPIServer',
  );
  if (first.length === 0) return false;
  const workloads = listedWorksIn(caches, cluster);
  if (workloads === undefined) return true;
  const others = workloads.filter(({ binding }) => binding !== policy.name);
  const going = first.flatMap((installation) => dependantsIfGoing(view, installation, others) ?? []);
  // An object that needs one of those add-ons must go before it, and so is not kept.
  return going.length > 0 && !going.some((dependants) => dependants.covers(manifest));
}

/** Every policy's works on the member. Undefined until they and the member's WorkStatuses are listed. */
export function listedWorksIn({ partition }: CoreCaches, cluster: string): Work[] | undefined {
  const [works, statuses] = [partition.worksIn(cluster), partition.statusesIn(cluster)];
  return works === 'unknown' || isListing(statuses) ? undefined : works;
}

/** What depends on an add-on that is free to go, but for one policy's workload. `others` are the other policies' works. */
function dependantsIfGoing(view: AddonView, installation: Installation, others: Work[]): Dependants | undefined {
  const { caches, addons } = view;
  const [name, cluster] = [installation.spec.registrationRef.name, installation.spec.seedRef.name];
  const users = usersIn(installation);
  const works = addons.worksOn(cluster, name);
  if (works.every(holdsCrds)) return undefined;
  if (demandFor(view, name, cluster, needsOn(view, cluster)).required !== 'no') return undefined;
  const registration = addons.registrations.get(name);
  const dependants = new Dependants(registration, works);
  // If the add-on stays for another policy's sake, this policy would wait for ever.
  const reason = reasonToStay(caches, { cluster, registration, users, dependants }, others, 'controller');
  return reason === undefined ? dependants : undefined;
}
