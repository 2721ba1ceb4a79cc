import { ENVELOPES } from '../../../api/envelope.js';
import type { GroupResource } from '../../../api/identity.js';
import { KIND_PROFILES } from '../../../api/kind-profile.js';
import { OVERRIDES } from '../../../api/override.js';
import type { BindingPolicy } from '../../../api/policy.js';
import { regularType } from '../../../api/well-known.js';
import { ignoring } from '../../../kube/errors.js';
import { tokenIn } from '../../../kube/token.js';
import type { Catalog } from '../../../model/catalog.js';
import type { Named } from '../../../model/object-id.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { obtain } from '../../../util/collections.js';
import { count, someOf } from '../../../util/text.js';
import { describeRights, missingRights, type Right } from '../access.js';
import type { Check, Finding, Results } from '../check.js';
import {
  installationOf,
  rightsNeeded,
  ROLLOUT_TYPES,
  type ControllerDeployment,
  type Installation,
} from '../controller-rights.js';
import { isDirectMember, listAll, type Hub } from '../hub.js';
import type { WorkSummary } from '../works.js';

const DEPLOYMENTS = regularType('apps', 'v1', 'Deployment', true);
const CHART_LABELS = 'app.kubernetes.io/name=bindery,app.kubernetes.io/component=controller';
const MEMBER_VERBS = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
// RBAC's own words, which tell its refusals from those of admission.
const DENIAL =
  /User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"(?: in the namespace "[^"]*")?|user "[^"]*" .*? is attempting to grant RBAC permissions not currently held/g;
const HUB_FIX = 'Upgrade the chart, which brings its roles up to date, or grant these yourself.';
const STAND_IN = "the rights of this kubeconfig's user were checked in place of the controller's.";
const MEMBER_FIX =
  'Add these to the role that the cluster joined with, or run "bindery join" again with a wider --cluster-role or --namespaces.';

/** A kind that the member does not serve yet is left out, since its resource is not known. */
export function rightsToDeliver(objects: readonly Named[], catalog: Pick<Catalog, 'findKind'>): Right[] {
  const places = new Map<string, Omit<Right, 'verb'>>();
  for (const object of objects) {
    const type = catalog.findKind(object.apiVersion, object.kind);
    if (type === undefined) continue;
    const { group, resource } = type;
    const namespace = type.namespaced ? object.namespace || 'default' : undefined;
    places.set(`${group}/${resource}/${namespace}`, { group, resource, namespace });
  }
  return [...places.values()].flatMap((place) => MEMBER_VERBS.map((verb) => ({ ...place, verb })));
}

/** Refusals that the controller or an agent has met. They hold whoever it runs as, which no review from here can. */
export function judgeReported(
  works: readonly Pick<WorkSummary, 'cluster' | 'failures'>[],
  policies: readonly BindingPolicy[],
): Finding[] {
  const denialsIn = (texts: readonly string[]): string[] => [
    ...new Set(texts.flatMap((text) => text.match(DENIAL) ?? [])),
  ];
  const byCluster = new Map<string, string[]>();
  for (const { cluster, failures } of works) {
    for (const denial of denialsIn(failures)) obtain(byCluster, cluster, () => []).push(denial);
  }
  const ofMembers = [...byCluster].map(([cluster, denials]) => ({
    object: `ManagedCluster ${cluster}`,
    cause: `It has refused a delivery for want of rights: ${someOf([...new Set(denials)])}.`,
    fix: `${MEMBER_FIX} For a pull member, grant them to its work agent.`,
  }));
  // A policy repeats what its works report.
  const told = new Set([...byCluster.values()].flat());
  const ofPolicies = policies.flatMap(({ metadata, status }) => {
    const texts = [...(status?.errors ?? []), ...(status?.conditions ?? []).map(({ message }) => message ?? '')];
    const denials = denialsIn(texts).filter((denial) => !told.has(denial));
    const cause = `The controller reports that rights are missing: ${someOf(denials)}.`;
    return denials.length > 0 ? [{ object: `BindingPolicy ${metadata.name}`, cause, fix: HUB_FIX }] : [];
  });
  return [...ofMembers, ...ofPolicies];
}

export const rights: Check = async (hub, results) => {
  const [who, members = 0] = await Promise.all([
    results.attempt("The controller's rights", () => checkController(hub, results)),
    results.attempt("The members' accounts", () => checkMembers(hub, results)),
    results.attempt('Reported refusals', async () => {
      const works = [...(await hub.works()).values()].flat();
      results.add(judgeReported(works, await hub.policies()));
    }),
  ]);
  return `${who ? `${who} on the hub, and ` : ''}the accounts on ${count(members, 'direct member')}`;
};

async function checkController(hub: Hub, results: Results): Promise<string> {
  const { wds, its, settings } = hub;
  const installation = (hub.account ? undefined : await findChart(hub, results)) ?? {
    ...settings,
    account: hub.account,
  };
  const policies = await results.attempt('Rights on workloads', () => hub.compiledPolicies());
  const selected = [...new Set(policies?.flatMap(({ types }) => types))];
  for (const client of new Set([wds, its])) {
    const needed = [
      ...(client === wds ? rightsNeeded('wds', installation, selected) : []),
      ...(client === its ? rightsNeeded('its', installation, selected) : []),
    ];
    // The controller reaches a separate ITS through a kubeconfig, not as its ServiceAccount.
    const account = client === wds ? installation.account : undefined;
    const lacked = await missingRights(client, account, needed);
    const unused = lacked.length > 0 ? await unusedTypes(hub, policies ?? []) : [];
    const isSpare = ({ group, resource }: Right): boolean =>
      unused.some((type) => type.group === group && type.resource === resource.split('/')[0]);
    const [spare, missing] = [lacked.filter(isSpare), lacked.filter((right) => !isSpare(right))];
    if (spare.length > 0) {
      const lacks = `On ${client.server}, ${nameOf(account)} lacks rights for features that the hub does not use`;
      results.notes.push(`${lacks}: ${describeRights(spare)}. ${HUB_FIX}`);
    }
    if (missing.length === 0) continue;
    const standIn = ' If the controller runs as another user, give its kubeconfig or --service-account.';
    const cause = `Rights are missing that the controller needs: ${describeRights(missing)}.`;
    results.add([{ object: `${nameOf(account)} on ${client.server}`, cause, fix: HUB_FIX + (account ? '' : standIn) }]);
  }
  if (its !== wds && installation.account) {
    results.notes.push(`On the ITS, ${STAND_IN} Give the controller's --its-kubeconfig, if this is not it.`);
  }
  return nameOf(installation.account);
}

/** The controller does without its rights on each of these until somebody uses the feature. */
async function unusedTypes(hub: Hub, policies: readonly CompiledPolicy[]): Promise<GroupResource[]> {
  const [envelopes = [], profiles = []] = await Promise.all([hub.envelopes(), hub.profiles()]);
  const isNamed = (kind: 'overrides' | 'rollout'): boolean =>
    policies.some(({ strategies }) => strategies[kind].length > 0);
  return [
    ...(envelopes.length > 0 ? [] : [ENVELOPES]),
    ...(profiles.length > 0 ? [] : [KIND_PROFILES]),
    ...(isNamed('overrides') ? [] : [OVERRIDES]),
    ...(isNamed('rollout') ? [] : ROLLOUT_TYPES),
  ];
}

function nameOf(account: Installation['account']): string {
  return account ? `ServiceAccount ${account.namespace}/${account.name}` : "this kubeconfig's user";
}

/** Without it the user's own rights are checked. That gets a note, unless the hub is known to run no controller. */
async function findChart({ wds, settings }: Hub, results: Results): Promise<Installation | undefined> {
  const listing = listAll<ControllerDeployment>(wds, DEPLOYMENTS, { labelSelector: CHART_LABELS });
  const deployments = await listing.catch(ignoring(403));
  const found = deployments?.map((each) => installationOf(each, settings.wdsName)).find(Boolean);
  if (deployments === undefined) {
    results.notes.push(`You may not list Deployments, so ${STAND_IN} Give --service-account.`);
  } else if (found === undefined && deployments.length > 0) {
    const cause = `No Deployment of the chart serves this hub as ${settings.wdsName}`;
    results.notes.push(`${cause}, so ${STAND_IN} Give the controller's --wds-name, or --service-account.`);
  }
  return found;
}

async function checkMembers(hub: Hub, results: Results): Promise<number> {
  const names = (await hub.clusters()).filter(isDirectMember).map(({ metadata }) => metadata.name);
  const works = await hub.works();
  const check = (name: string): Promise<void> =>
    hub.members.visit(name, async ({ client, catalog, actsAsBindery }) => {
      const account = tokenIn((await hub.members.credentials(name))?.kubeconfig ?? '')?.account;
      if (!actsAsBindery && account === undefined) throw new Error('Its Secret holds no token that names an account.');
      const objects = (works.get(name) ?? []).flatMap((work) => [...work.objects, ...work.inventory]);
      const missing = await missingRights(
        client,
        actsAsBindery ? undefined : account,
        rightsToDeliver(objects, catalog),
      );
      if (missing.length === 0) return;
      const cause = `Bindery's account lacks rights on what is delivered there: ${describeRights(missing)}.`;
      results.add([{ object: `ManagedCluster ${name}`, cause, fix: MEMBER_FIX }]);
    });
  await Promise.all(names.map((name) => results.attempt(`The account on ${name}`, () => check(name))));
  return names.length;
}
