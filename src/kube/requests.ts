import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeObject, Metadata, ResourcePath } from '../api/object.js';
import { IDENTITY_NAMESPACE, NAMESPACES } from '../api/well-known.js';
import { KubeClient, type ListOptions } from './client.js';
import { hasStatus, ignoring, isNotFound, requestError } from './errors.js';
import { connectionFromText } from './kubeconfig.js';
import { showSecretOf } from './member-secret.js';
import { objectPath } from './paths.js';

const POLL_MS = 100;
const NAMESPACE_PATIENCE_MS = 30_000;
const PROBE_TIMEOUT_MS = 5_000;

/** Takes one line for the user. */
export type Say = (line: string) => void;

/** Undefined for any 404, so also while the type's CRD is not installed. */
export function unlessMissing<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch(ignoring(404));
}

export async function listMetadata(client: KubeClient, type: ResourcePath, options?: ListOptions): Promise<Metadata[]> {
  const found: Metadata[] = [];
  try {
    for await (const item of client.listItems(type, { ...options, metadataOnly: true })) found.push(item.metadata);
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  return found;
}

/** Asks until the answer is true, and at least once. False if the time ran out. */
export async function poll(timeoutMs: number, isDone: () => Promise<boolean>): Promise<boolean> {
  const deadline = performance.now() + timeoutMs;
  while (!(await isDone())) {
    if (performance.now() >= deadline) return false;
    await sleep(POLL_MS);
  }
  return true;
}

/** False if somebody else, such as a running controller, changed or removed the object first. */
export async function wins(write: Promise<unknown>): Promise<boolean> {
  return (await write.then(() => true, ignoring(404, 409))) ?? false;
}

/** The server has answered, but does not accept the credentials or lets them do too little. */
export function isDenied(error: unknown): boolean {
  return hasStatus(error, 401, 403);
}

/** Acts on a member through the kubeconfig that its Secret holds, or is about to. */
export async function withStoredClient<T>(
  kubeconfig: string,
  name: string,
  act: (client: KubeClient) => Promise<T>,
): Promise<T> {
  const client = new KubeClient(await connectionFromText(kubeconfig, showSecretOf(name)));
  return act(client).finally(() => client.close());
}

/** The UID of the cluster's `kube-system`, without a long wait for one that is silent. */
export async function probeIdentity(client: KubeClient): Promise<string> {
  const path = objectPath(NAMESPACES, { name: IDENTITY_NAMESPACE });
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  try {
    return (await client.request<KubeObject>('GET', path, { signal })).metadata.uid;
  } catch (error) {
    if (!signal.aborted) throw error;
    const request = { server: client.server, method: 'GET', path };
    throw requestError(request, 'Timeout', `no answer came in ${PROBE_TIMEOUT_MS / 1000} s`);
  }
}

/** Creates the namespace if it is missing. Waits for one that is being deleted to go, as a mailbox is just after a leave. */
export async function ensureNamespace(client: KubeClient, name: string): Promise<void> {
  const usable = await poll(NAMESPACE_PATIENCE_MS, async () => {
    const found = await client.get(NAMESPACES, { name }, { metadataOnly: true });
    if (found) return found.metadata.deletionTimestamp === undefined;
    return wins(client.create(NAMESPACES, undefined, { metadata: { name } }));
  });
  if (!usable) throw new Error(`Namespace ${name} on ${client.server} is being deleted. Try again when it has gone.`);
}
