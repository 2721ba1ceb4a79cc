import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { decodeText } from '../util/text.js';
import { agentFactory, type AgentFactory } from './agents.js';
import { credentialSource, readStoredCredentials, type CredentialSource } from './credentials.js';
import { kubeconfigError, readKubeconfigs, textField, type Entry } from './kubeconfig-file.js';

export interface KubeconfigSource {
  path?: string;
  context?: string;
}

/** How to reach one API server. */
export interface Connection {
  /** With any path prefix, and without user information or a trailing slash. */
  readonly server: string;
  readonly credentials: CredentialSource;
  readonly agents: AgentFactory;
}

type Target = { cluster: Entry; user: Entry };

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const PROGRAM_FIELDS = ['exec', 'auth-provider'];
const FILE_FIELDS = ['tokenFile', 'client-certificate', 'client-key', 'certificate-authority'];
const MAX_STORED_BYTES = 256 * 1024;

/** Makes no request and runs no credential plugin. */
export async function loadConnection(source: KubeconfigSource): Promise<Connection> {
  return connectionTo(await findTarget(source));
}

/** For a kubeconfig from a Secret, whose author must not gain this process's files or the right to run a program. */
export async function connectionFromText(text: string, origin: string): Promise<Connection> {
  if (text.length > MAX_STORED_BYTES) throw kubeconfigError(origin, 'it is over 256 KiB', 'Keep one context in it');
  const target = await selectContext([origin], undefined, () => Promise.resolve(decodeText(Buffer.from(text))));
  const { cluster, user } = target;
  const outside = [...PROGRAM_FIELDS, ...FILE_FIELDS].find((field) => cluster.fields[field] ?? user.fields[field]);
  if (outside === undefined) return connectionTo(target);
  const cause = `it uses ${outside}, which names a program or a file`;
  throw kubeconfigError(origin, cause, 'Put the credentials in the kubeconfig itself');
}

/** Where kubectl looks when it is given no path. */
export function defaultKubeconfigs(): string[] {
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  return listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
}

async function connectionTo({ cluster, user }: Target): Promise<Connection> {
  const server = serverUrl(cluster);
  const stored = await readStoredCredentials(cluster, user);
  try {
    createSecureContext(stored);
  } catch {
    throw kubeconfigError(user.file, 'its client certificate and key are damaged or do not match', 'Export it again');
  }
  return { server, credentials: credentialSource(cluster, user), agents: await agentFactory(cluster, new URL(server)) };
}

async function findTarget({ path, context }: KubeconfigSource): Promise<Target> {
  if (path) return selectContext([path], context);
  const candidates = defaultKubeconfigs();
  const files = candidates.filter((file) => existsSync(file));
  if (files.length > 0) return selectContext(files, context);

  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const file = join(SERVICE_ACCOUNT, 'token');
  if (!context && host && port && existsSync(file)) {
    const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    return {
      cluster: { file, fields: { server, 'certificate-authority': 'ca.crt' } },
      user: { file, fields: { tokenFile: 'token' } },
    };
  }
  const cause = `the file does not exist${context ? '' : ', and this is not a Pod with a service account'}`;
  throw kubeconfigError(candidates.join(', '), cause, 'Give the path of a kubeconfig, or set KUBECONFIG');
}

async function selectContext(files: string[], wanted?: string, read?: () => Promise<string>): Promise<Target> {
  const config = await readKubeconfigs(files, read);
  const where = files.join(', ');
  const choose = 'Choose one from "kubectl config get-contexts"';
  const name = wanted || config.currentContext;
  if (!name) throw kubeconfigError(where, 'it has no current-context', choose);
  const context = config.context.get(name);
  if (!context) {
    const cause = wanted ? `it has no context ${JSON.stringify(wanted)}` : 'its current-context is not defined';
    throw kubeconfigError(where, cause, choose);
  }
  const cluster = config.cluster.get(textField(context.fields, 'cluster') ?? '');
  if (!cluster) throw kubeconfigError(where, "the context's cluster is not defined", 'Add it under "clusters"');
  const userName = textField(context.fields, 'user');
  const user = userName ? config.user.get(userName) : { file: context.file, fields: {} };
  if (!user) throw kubeconfigError(where, "the context's user is not defined", 'Add it under "users"');
  return { cluster, user };
}

function serverUrl({ file, fields }: Entry): string {
  const fix = 'Set it to a URL such as https://HOST:6443';
  const text = textField(fields, 'server')?.trim();
  if (!text) throw kubeconfigError(file, 'the cluster has no server', fix);
  const full = text.includes('://') ? text : `https://${text}`;
  if (!/^https?:/i.test(full) || !URL.canParse(full)) {
    throw kubeconfigError(file, "the cluster's server is not an http(s) URL", fix);
  }
  const url = new URL(full);
  return url.origin + url.pathname.replace(/\/+$/, '');
}
