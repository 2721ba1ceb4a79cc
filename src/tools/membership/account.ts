import { apiVersionOf } from '../../api/identity.js';
import { ACCOUNT_LABEL } from '../../api/marks.js';
import type { Metadata, ObjectName, ResourceType } from '../../api/object.js';
import { IDENTITY_NAMESPACE, regularType, SERVICE_ACCOUNTS, SYSTEM_NAMESPACE } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { objectPath } from '../../kube/paths.js';
import { ensureNamespace, listMetadata, unlessMissing } from '../../kube/requests.js';
import { show } from '../../model/object-id.js';
import { obtain } from '../../util/collections.js';
import { digest, quote } from '../../util/text.js';

const RBAC = 'rbac.authorization.k8s.io';
const ROLES = regularType(RBAC, 'v1', 'Role', true);
const ROLE_BINDINGS = regularType(RBAC, 'v1', 'RoleBinding', true);
const CLUSTER_ROLES = regularType(RBAC, 'v1', 'ClusterRole');
const CLUSTER_ROLE_BINDINGS = regularType(RBAC, 'v1', 'ClusterRoleBinding');
const GRANT_TYPES = [ROLE_BINDINGS, ROLES, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES];

/** A ClusterRole, held in these namespaces or else everywhere. */
export interface Rights {
  readonly clusterRole: string;
  readonly namespaces: readonly string[] | undefined;
}

interface Grant extends ObjectName {
  readonly type: ResourceType;
}

/** Named after the ITS, so that two hubs on one member do not disturb each other. */
export function accountFor(itsIdentity: string): Required<ObjectName> {
  return { namespace: SYSTEM_NAMESPACE, name: `bindery-${digest(itsIdentity, 10)}` };
}

export function isAccountName(name: string): boolean {
  return /^bindery-[0-9a-f]{10}$/.test(name);
}

/** Every hub's account on the member, with the roles that it delivers with. One that is only part made counts too. */
export async function listAccounts(member: KubeClient): Promise<Map<string, string[]>> {
  const labelSelector = ACCOUNT_LABEL;
  const accounts = new Map<string, string[]>();
  const found = await Promise.all([
    listMetadata(member, SERVICE_ACCOUNTS, { labelSelector, namespace: SYSTEM_NAMESPACE }),
    ...GRANT_TYPES.map((type) => listMetadata(member, type, { labelSelector })),
  ]);
  for (const { name, namespace, labels } of found.flat()) {
    const account = labels?.[ACCOUNT_LABEL] ?? '';
    if (!isAccountName(account)) continue;
    const roles = obtain(accounts, account, () => []);
    if (!name.startsWith(`${account}:`)) continue;
    roles.push(`${name.slice(account.length + 1)} in ${namespace ?? 'the whole cluster'}`);
  }
  return accounts;
}

export async function checkRole(member: KubeClient, { clusterRole }: Rights): Promise<void> {
  if (await member.get(CLUSTER_ROLES, { name: clusterRole }, { metadataOnly: true })) return;
  throw new Error(`${member.server} has no ClusterRole ${quote(clusterRole)}. Create it, or correct --cluster-role.`);
}

/** Gives the account these rights, then takes away those that an earlier join gave. Returns what it took away. */
export async function grantAccount(member: KubeClient, account: ObjectName, rights: Rights): Promise<string[]> {
  for (const namespace of [SYSTEM_NAMESPACE, ...(rights.namespaces ?? [])]) await ensureNamespace(member, namespace);
  await apply(member, account, { ...account, type: SERVICE_ACCOUNTS }, { automountServiceAccountToken: false });
  const wanted = grantsFor(account, rights);
  for (const [grant, content] of wanted) await apply(member, account, grant, content);
  const kept = new Set(wanted.map(([grant]) => showGrant(grant)));
  const stale = (await grantsOf(member, account)).filter((grant) => !kept.has(showGrant(grant)));
  await revoke(member, stale);
  return stale.map(showGrant);
}

/** False if there was nothing to remove. The client may be the account's own. */
export async function removeAccount(member: KubeClient, account: ObjectName): Promise<boolean> {
  const grants = await grantsOf(member, account);
  const found = await member.get(SERVICE_ACCOUNTS, account, { metadataOnly: true });
  const isMain = ({ type, name }: Grant): boolean => type === CLUSTER_ROLE_BINDINGS && name !== account.name;

  const others = grants.filter((grant) => !isMain(grant));
  await revoke(member, others);
  // The account may be removing itself. The server accepts its token for some seconds after it is deleted, but its
  // rights end as soon as the main binding is. So that binding goes last.
  if (found) await unlessMissing(member.delete(SERVICE_ACCOUNTS, account, { uid: found.metadata.uid }));
  await revoke(member, grants.filter(isMain));
  return found !== undefined || grants.length > 0;
}

async function revoke(member: KubeClient, grants: readonly (Grant & Metadata)[]): Promise<void> {
  for (const grant of grants) await unlessMissing(member.delete(grant.type, grant, { uid: grant.uid }));
}

function grantsFor(account: ObjectName, { clusterRole, namespaces }: Rights): [Grant, object][] {
  const { name } = account;
  const allow = (verb: string, resource: string, object: string): object => ({
    rules: [{ apiGroups: [''], resources: [resource], resourceNames: [object], verbs: [verb] }],
  });
  const bind = ({ kind }: ResourceType, role: string): object => ({
    roleRef: { apiGroup: RBAC, kind, name: role },
    subjects: [{ kind: 'ServiceAccount', ...account }],
  });
  // A binding's role cannot be changed. With a name for each role, the new one is there before the old one goes.
  const main = `${name}:${clusterRole}`;
  const places: Grant[] = namespaces?.map((namespace) => ({ type: ROLE_BINDINGS, namespace, name: main })) ?? [
    { type: CLUSTER_ROLE_BINDINGS, name: main },
  ];
  return [
    [{ type: CLUSTER_ROLES, name }, allow('get', 'namespaces', IDENTITY_NAMESPACE)],
    [{ type: CLUSTER_ROLE_BINDINGS, name }, bind(CLUSTER_ROLES, name)],
    [{ type: ROLES, ...account }, allow('create', 'serviceaccounts/token', name)],
    [{ type: ROLE_BINDINGS, ...account }, bind(ROLES, name)],
    ...places.map((place): [Grant, object] => [place, bind(CLUSTER_ROLES, clusterRole)]),
  ];
}

async function grantsOf(member: KubeClient, account: ObjectName): Promise<(Grant & Metadata)[]> {
  const labelSelector = `${ACCOUNT_LABEL}=${account.name}`;
  const lists = GRANT_TYPES.map(async (type) =>
    (await listMetadata(member, type, { labelSelector })).map((metadata) => ({ ...metadata, type })),
  );
  return (await Promise.all(lists)).flat();
}

async function apply(member: KubeClient, account: ObjectName, grant: Grant, content: object): Promise<void> {
  const { type, namespace, name } = grant;
  const metadata = { namespace, name, labels: { [ACCOUNT_LABEL]: account.name } };
  await member.request('PATCH', objectPath(type, grant), {
    body: { apiVersion: apiVersionOf(type), kind: type.kind, metadata, ...content },
    contentType: 'application/apply-patch+yaml',
    query: { force: true },
  });
}

function showGrant(grant: Grant): string {
  return show({ ...grant, kind: grant.type.kind });
}
