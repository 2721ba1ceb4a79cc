import { ACCOUNT_LABEL, LEAVING } from '../../api/marks.js';
import { CLUSTERS, SECRETS } from '../../api/well-known.js';
import { KubeClient } from '../../kube/client.js';
import { messageOf } from '../../kube/errors.js';
import { identityOf } from '../../kube/identity.js';
import type { KubeconfigSource } from '../../kube/kubeconfig.js';
import { secretOf, showSecretOf } from '../../kube/member-secret.js';
import { isDenied, poll, probeIdentity, unlessMissing, withStoredClient, type Say } from '../../kube/requests.js';
import { requestToken, SHORTEST_TOKEN_MS } from '../../kube/token.js';
import { count, someOf } from '../../util/text.js';
import { accountFor, removeAccount } from './account.js';
import { checkName } from './join-options.js';
import { deliveredTo, removeMailbox, removeWorks } from './mailbox.js';
import { findAlias, readRecords, type Records } from './records.js';

const DEFAULT_TIMEOUT_MS = 60_000;
const PROGRESS_MS = 2_000;
const MAX_NAMED = 10;

export interface LeaveOptions {
  name: string;
  its: KubeconfigSource;
  /** For removing an account that may not remove itself. */
  cluster?: KubeconfigSource;
  deleteWorkloads?: boolean;
  /** How long to wait for the workloads to be deleted. */
  timeoutMs?: number;
  say?: Say;
}

interface LeaveContext {
  readonly name: string;
  readonly say: Say;
  readonly its: KubeClient;
  readonly records: Records;
  /** A client for the member with the user's own credentials. */
  readonly admin: KubeClient | undefined;
}

/** Takes a direct member off the hub. Resolves to the workloads that it was told to delete, and gave up on. */
export async function leaveCluster(options: LeaveOptions): Promise<string[]> {
  const { name, deleteWorkloads, timeoutMs = DEFAULT_TIMEOUT_MS, say = (): void => undefined } = options;
  checkName(name);
  const its = await KubeClient.connect(options.its);
  const admin = options.cluster && (await KubeClient.connect(options.cluster));
  try {
    const records = await readRecords(its, name);
    const context = { name, say, its, records, admin };
    if (records.pulls) {
      throw new Error(`ManagedCluster ${name} is a pull member. Remove it with Open Cluster Management's own tools.`);
    }
    await refuseOtherCluster(context);
    if (records.cluster === undefined && records.credentials === undefined) {
      say(`${name} is not a member of ${its.server}.`);
      if (admin) await removeOwnAccount(context);
      return [];
    }
    const staying = deleteWorkloads ? await awaitDeletion(context, timeoutMs) : await deliveredTo(its, name);
    if (staying.length > 0) {
      // Once the inventories are forgotten, this is the only list of what the user wanted gone.
      const names = someOf(staying, deleteWorkloads ? Infinity : MAX_NAMED);
      say(`Leaving ${count(staying.length, 'object')} on ${name}: ${names}.`);
    }
    await removeRecords(context);
    return deleteWorkloads ? staying : [];
  } finally {
    its.close();
    admin?.close();
  }
}

/** The account has one name on every member, so a wrong kubeconfig would cut another member off. */
async function refuseOtherCluster({ name, its, records, admin }: LeaveContext): Promise<void> {
  const uid = admin && (await probeIdentity(admin).catch(() => undefined));
  if (admin === undefined || uid === undefined) return;
  const alias = await findAlias(its, name, uid);
  if (alias === undefined && (records.memberUid ?? uid) === uid) return;
  throw new Error(
    `${admin.server} is ${alias ?? 'another cluster'}, not ${name}. Correct --cluster-kubeconfig, or leave it out.`,
  );
}

/** Resolves to what remains on a member that cannot be reached. Rejects if it can, since waiting may still help. */
async function awaitDeletion(context: LeaveContext, timeoutMs: number): Promise<string[]> {
  const { name, say, its, records } = context;
  let remaining = await deliveredTo(its, name);
  if (records.cluster === undefined || records.cluster.deletionTimestamp !== undefined) {
    say(`ManagedCluster ${name} was deleted earlier, which keeps the workloads. To delete them, join again first.`);
    return remaining;
  }
  const total = remaining.length;
  const metadata = { uid: records.cluster.uid, annotations: { [LEAVING]: 'delete-workloads' } };
  await its.mergePatch(CLUSTERS, { name }, { metadata });
  let printedAt = -Infinity;
  const done = await poll(timeoutMs, async () => {
    remaining = await deliveredTo(its, name);
    if (remaining.length > 0 && performance.now() - printedAt > PROGRESS_MS) {
      printedAt = performance.now();
      say(`Waiting for the controller to delete ${count(remaining.length, 'object')} from ${name}.`);
    }
    return remaining.length === 0;
  });
  if (done) {
    say(`The controller has no workload left to delete from ${name}.`);
    return [];
  }
  // Progress shows that the controller reaches the member, even if this machine does not.
  const whyUnreachable = remaining.length < total ? undefined : await probeMember(context);
  if (whyUnreachable === undefined) {
    throw new Error(
      `${name} can be reached, but no controller has deleted ${someOf(remaining, MAX_NAMED)} in time. It stays a ` +
        'member, and nothing is forgotten. Check that "bindery run" is running, and look for a refused deletion in ' +
        `the RemovalFailed conditions of "kubectl get manifestworks -n ${name} -o yaml"; then run this again. ` +
        'To keep what remains, leave without --delete-workloads.',
    );
  }
  say(`Giving up on ${name}: ${whyUnreachable}.`);
  return remaining;
}

/** Resolves to why the member cannot be reached, or to undefined if it answers, even with a refusal. */
async function probeMember(context: LeaveContext): Promise<string | undefined> {
  try {
    await withMember(context, () => Promise.resolve());
    return undefined;
  } catch (error) {
    return isDenied(error) ? undefined : causeOf(error);
  }
}

/** The ManagedCluster goes first, so that no controller removes anything. The Secret, last, lets a rerun resume. */
async function removeRecords(context: LeaveContext): Promise<void> {
  const { name, say, its, records } = context;
  const { cluster, credentials } = records;
  if (cluster) await unlessMissing(its.delete(CLUSTERS, { name }, { uid: cluster.uid }));
  const works = await removeWorks(its, name);
  const lingering = await its.get(CLUSTERS, { name }, { metadataOnly: true });
  if (lingering) say(`ManagedCluster ${name} waits for the finalizers ${lingering.metadata.finalizers?.join(', ')}.`);
  else say(`Removed ManagedCluster ${name} from ${its.server}.`);
  const whyKept = works.length > 0 ? `it still holds ManifestWork ${someOf(works)}` : await removeMailbox(its, name);
  say(whyKept === undefined ? `Removed its mailbox, namespace ${name}.` : `Kept namespace ${name}: ${whyKept}.`);
  if (context.admin || records.memberUid !== undefined) await removeOwnAccount(context);
  if (credentials === undefined) return;
  await unlessMissing(its.delete(SECRETS, secretOf(name), { uid: credentials.uid }));
  say(`Removed ${showSecretOf(name)}.`);
}

async function removeOwnAccount(context: LeaveContext): Promise<void> {
  const { name, say, its, records, admin } = context;
  const account = accountFor(await identityOf(its));
  const what = `ServiceAccount ${account.namespace}/${account.name}`;
  const { credentials } = records;
  try {
    const removed = await withMember(context, async (member) => {
      if (admin || credentials?.renewal === undefined) return removeAccount(member, account);
      // The last request is made after the account has gone. The server caches a token's validity from its first use.
      const fresh = await requestToken(member, account, SHORTEST_TOKEN_MS);
      const kubeconfig = credentials.kubeconfig.replaceAll(credentials.renewal.token.text, fresh.text);
      return withStoredClient(kubeconfig, name, (client) => removeAccount(client, account));
    });
    if (removed) say(`Removed ${what} and its rights from the cluster.`);
  } catch (error) {
    say(`Left on the cluster: ${what}, with the roles and bindings labelled ${ACCOUNT_LABEL}=${account.name}.`);
    say(`${causeOf(error)}.`);
    say(`If the cluster still exists, remove them with: bindery leave ${name} --cluster-kubeconfig=FILE`);
  }
}

/** Acts on the member once it has shown itself to be the one that joined. */
async function withMember<T>(
  { name, records, admin }: LeaveContext,
  act: (member: KubeClient) => Promise<T>,
): Promise<T> {
  const checkAndAct = async (member: KubeClient): Promise<T> => {
    const uid = await probeIdentity(member);
    if ((records.memberUid ?? uid) !== uid) throw new Error(`Another cluster now answers at ${member.server}`);
    return act(member);
  };
  if (admin) return checkAndAct(admin);
  if (records.credentials === undefined) throw new Error(`${showSecretOf(name)} does not exist`);
  return withStoredClient(records.credentials.kubeconfig, name, checkAndAct);
}

function causeOf(error: unknown): string {
  return messageOf(error).replace(/\.$/, '');
}
