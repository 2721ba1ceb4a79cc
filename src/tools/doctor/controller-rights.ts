import { ENVELOPES } from '../../api/envelope.js';
import type { GroupResource } from '../../api/identity.js';
import { KIND_PROFILES } from '../../api/kind-profile.js';
import type { ObjectName, ResourceType } from '../../api/object.js';
import { OVERRIDES } from '../../api/override.js';
import { POLICY_STATES } from '../../api/policy-state.js';
import { REVISION_CHUNKS, REVISIONS } from '../../api/revision.js';
import { APPROVALS, ROLLOUT_STRATEGIES } from '../../api/rollout.js';
import * as known from '../../api/well-known.js';
import type { ControllerName, Settings } from '../../model/settings.js';
import type { Right } from './access.js';

const READ = 'get list watch';

/** How one controller runs, as far as that decides which rights it needs. */
export interface Installation extends Pick<Settings, 'apiGroups' | 'restrictToNamespace'> {
  readonly controllers: readonly string[];
  /** Undefined if it is not known, and the user of doctor's kubeconfig stands in for it. */
  readonly account: ObjectName | undefined;
}

type Need = readonly [
  server: 'wds' | 'its',
  controllers: readonly ControllerName[] | 'any',
  verbs: string,
  types: readonly GroupResource[],
  namespace?: string,
];

const statusOf = ({ group, resource }: GroupResource): GroupResource => ({ group, resource: `${resource}/status` });
const gardener = (resource: string): GroupResource => ({ group: 'core.gardener.cloud', resource });
const [REGISTRATIONS, INSTALLATIONS] = [gardener('controllerregistrations'), gardener('controllerinstallations')];

// These follow the table of docs/configuration.md, less the rights that the chart's values can do without.
const NEEDS: readonly Need[] = [
  ['wds', 'any', READ, [known.POLICIES, known.BINDINGS, known.NAMESPACES, known.CRDS, known.API_SERVICES]],
  ['wds', ['binding', 'transport', 'status'], READ, [ENVELOPES]],
  ['wds', ['binding', 'transport', 'status', 'member', 'addons'], READ, [KIND_PROFILES]],
  ['wds', ['binding'], 'patch', [statusOf(KIND_PROFILES)]],
  ['wds', 'any', 'create patch', [known.EVENTS]],
  ['wds', ['binding', 'transport'], 'patch', [known.BINDINGS, statusOf(known.BINDINGS)]],
  ['wds', ['binding'], 'patch', [known.POLICIES, statusOf(known.POLICIES), statusOf(ENVELOPES)]],
  ['wds', ['binding'], 'create update delete', [known.BINDINGS]],
  ['wds', ['transport', 'status'], READ, [known.TRANSFORMS, OVERRIDES]],
  ['wds', ['transport'], 'patch', [statusOf(known.TRANSFORMS), statusOf(OVERRIDES), known.POLICIES]],
  ['wds', ['status'], READ, [known.COLLECTORS, known.COMBINED]],
  ['wds', ['status'], 'patch', [statusOf(known.COLLECTORS)]],
  ['wds', ['status'], 'create update patch delete', [known.COMBINED]],
  ['wds', ['addons'], READ, [REGISTRATIONS, INSTALLATIONS, gardener('controllerdeployments')]],
  ['wds', ['addons'], 'patch', [REGISTRATIONS, statusOf(REGISTRATIONS)]],
  ['wds', ['addons'], 'create patch delete', [INSTALLATIONS]],
  ['wds', ['addons'], 'update', [statusOf(INSTALLATIONS)]],
  ['wds', ['addons'], 'list watch', [known.SECRETS], 'garden'],
  ['its', 'any', READ, [known.CLUSTERS]],
  ['its', ['transport', 'member', 'status'], READ, [known.WORKS, known.WORK_STATUSES]],
  ['its', ['transport', 'status'], READ, [known.CONFIG_MAPS], known.PROPERTIES_NAMESPACE],
  ['its', ['transport'], 'create update patch delete', [known.WORKS]],
  ['its', ['transport'], 'create', [known.NAMESPACES]],
  ['its', ['transport', 'member'], 'patch', [known.CLUSTERS]],
  ['its', ['member'], 'patch', [statusOf(known.CLUSTERS), known.WORKS, statusOf(known.WORKS)]],
  ['its', ['member'], 'get', [known.NAMESPACES]],
  ['its', ['member'], 'create update patch delete', [known.WORK_STATUSES]],
  ['its', ['member'], 'update patch', [statusOf(known.WORK_STATUSES)]],
  ['its', ['member'], `${READ} patch`, [known.SECRETS], known.SYSTEM_NAMESPACE],
];

export const ROLLOUT_TYPES = [ROLLOUT_STRATEGIES, APPROVALS, POLICY_STATES, REVISIONS, REVISION_CHUNKS];

// Rollouts run only where both of these controllers do.
const ROLLOUT_NEEDS: readonly Need[] = [
  ['wds', 'any', READ, ROLLOUT_TYPES],
  ['wds', 'any', 'create update patch delete', [POLICY_STATES, REVISIONS, REVISION_CHUNKS]],
];

/** `selected` are the types that the policies select from. */
export function rightsNeeded(server: Need[0], installation: Installation, selected: readonly ResourceType[]): Right[] {
  const { controllers, apiGroups, restrictToNamespace } = installation;
  const workloads = selected.filter(
    ({ group, namespaced }) => (apiGroups?.includes(group) ?? true) && (namespaced || !restrictToNamespace),
  );
  const needs: Need[] = [...NEEDS, ['wds', ['binding', 'transport', 'status'], READ, workloads, restrictToNamespace]];
  if (controllers.includes('binding') && controllers.includes('transport')) needs.push(...ROLLOUT_NEEDS);
  return needs
    .filter(([where, who]) => where === server && (who === 'any' || who.some((name) => controllers.includes(name))))
    .flatMap(([, , verbs, types, namespace]) =>
      types.flatMap(({ group, resource }) => verbs.split(' ').map((verb) => ({ verb, group, resource, namespace }))),
    );
}

export interface ControllerDeployment {
  metadata: { namespace?: string };
  spec?: { template?: { spec?: { serviceAccountName?: string; containers?: { args?: string[] }[] } } };
}

/** What a Deployment of the chart's runs. Undefined unless it serves this cluster as the WDS of that name. */
export function installationOf({ metadata, spec }: ControllerDeployment, wdsName: string): Installation | undefined {
  const { serviceAccountName: name = 'default', containers } = spec?.template?.spec ?? {};
  const args = containers?.flatMap((container) => container.args ?? []) ?? [];
  const valueOf = (flag: string): string | undefined =>
    args.findLast((arg) => arg.startsWith(`--${flag}=`))?.slice(`--${flag}=`.length);
  if (valueOf('wds-name') !== wdsName || valueOf('wds-kubeconfig') !== undefined) return undefined;
  return {
    account: { namespace: metadata.namespace, name },
    controllers: valueOf('controllers')?.split(',') ?? [],
    apiGroups: valueOf('api-groups')
      ?.split(',')
      .map((group) => (group === 'core' ? '' : group)),
    restrictToNamespace: valueOf('restrict-to-namespace'),
  };
}
