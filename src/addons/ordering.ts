import type { Claim } from '../binding/claim.js';
import type { Wait } from '../delivery/wait.js';
import type { Slot, Work } from '../delivery/work.js';
import type { Hub } from '../hub/hub.js';
import { holdsCrds } from './addon-work.js';
import type { Addons, Installation } from './addons.js';
import { demandFor, departureOf, seedOf, tenantsOn } from './demand.js';
import { Dependence } from './dependants.js';
import { neededResources } from './needs.js';
import { conditionOf, usersIn, type Users } from './record.js';
import type { Registration } from './registration.js';

export interface AddonWait extends Wait {
  /** The workload's new objects stay out of the mailbox. Otherwise it is the add-on that comes second. */
  readonly holds: boolean;
}

/** The add-ons that a policy needs on a cluster, and that are not healthy there. */
export function addonWaits(hub: Hub, claim: Claim, cluster: string): AddonWait[] | 'unknown' {
  const { addons } = hub;
  const record = hub.cluster(cluster);
  if (addons === undefined || record === 'absent') return [];
  const blind = addons.essentials.find(({ synced }) => !synced);
  if (blind?.failure) {
    return [
      {
        cluster,
        message: `It is not known which add-ons it needs. ${blind.failure.error.message}`,
        failed: true,
        holds: true,
      },
    ];
  }
  const needs = addons.needsOf(claim);
  if (blind || needs === 'unknown' || record === 'unknown') return 'unknown';
  return [...addons.registrations.values()].flatMap((registration) => {
    const resources = neededResources(registration, seedOf(record), needs);
    if (resources.length === 0 || registration.deployment === undefined) return [];
    const first = resources.some(({ lifecycle }) => lifecycle.reconcile === 'BeforeKubeAPIServer');
    return waitFor(registration, addons.installation(registration.name, cluster), first, cluster) ?? [];
  });
}

function waitFor(
  { name, problems: [problem] }: Registration,
  installation: Installation | undefined,
  first: boolean,
  cluster: string,
): AddonWait | undefined {
  const [valid, crds, healthy] = ['Valid', 'CRDsApplied', 'Healthy'].map((type) => conditionOf(installation, type));
  const invalid = problem ?? (valid?.status === 'False' ? valid.message : undefined);
  // One that runs goes on running, whatever is wrong with its next version.
  const ready = first ? healthy?.status === 'True' : crds?.status === 'True' || invalid !== undefined;
  if (invalid === undefined && healthy?.status === 'True') return undefined;
  const failed = invalid !== undefined || healthy?.reason === 'TimedOut';
  const why = invalid ?? healthy?.message ?? 'It is about to be installed.';
  return {
    cluster,
    message: `Add-on ${name} ${failed ? 'has failed' : 'is not ready'}. ${why}`,
    failed,
    holds: !ready,
  };
}

/** Why the add-on must stay although it is not required. Its CRDs stay for as long as any workload that used it. */
export function reasonToStay(
  hub: Hub,
  { cluster, users, dependence }: { cluster: string; users: Users; dependence: Dependence },
  works: readonly Work[],
  what: 'controller' | 'crds',
): string | undefined {
  const dependant = dependence.findIn(hub, cluster, works);
  if (dependant !== undefined) return `${dependant} still needs it`;
  for (const [policy, order] of Object.entries(users)) {
    const departure = departureOf(hub, hub.claim(policy), cluster);
    const outlasts = departure !== undefined && (what === 'crds' || order[departure] === 'AfterKubeAPIServer');
    if (outlasts && works.some(({ binding }) => binding === policy))
      return `the workload of policy ${policy} goes first`;
  }
  return undefined;
}

/** Whether a workload that is leaving a cluster keeps this object until an add-on has gone. */
export function isKeptForAddon(hub: Hub, claim: Claim, cluster: string, { manifest }: Slot): boolean {
  const { addons } = hub;
  const departure = addons && departureOf(hub, claim, cluster);
  const record = hub.cluster(cluster);
  // A member that is gone or silent would keep the policy for ever.
  if (!addons || !departure || typeof record === 'string' || record.unreachable !== undefined) return false;
  if (!addons.synced) return true;
  const going = [...addons.installations.under(cluster)].flatMap(
    (installation) => goesFirst(hub, addons, installation, claim.name, departure) ?? [],
  );
  // What needs one of them goes before it.
  return going.length > 0 && !going.some((dependence) => dependence.covers(manifest));
}

function goesFirst(
  hub: Hub,
  addons: Addons,
  installation: Installation,
  policy: string,
  departure: 'delete' | 'migrate',
): Dependence | undefined {
  const { registrationRef, seedRef } = installation.spec;
  const [name, cluster] = [registrationRef.name, seedRef.name];
  const users = usersIn(installation);
  const works = addons.worksOn(cluster, name);
  if (!Object.hasOwn(users, policy) || users[policy]?.[departure] !== 'BeforeKubeAPIServer' || works.every(holdsCrds))
    return undefined;
  if (demandFor(hub, addons, name, cluster, tenantsOn(hub, addons, cluster)).required !== 'no') return undefined;
  const dependence = new Dependence(addons.registrations.get(name), works);
  // If it stays for another policy's sake, this one would wait for ever.
  const others = hub.works.on(cluster).filter(({ binding }) => binding !== policy);
  return reasonToStay(hub, { cluster, users, dependence }, others, 'controller') === undefined ? dependence : undefined;
}
