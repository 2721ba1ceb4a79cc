import { spawn, type SpawnOptions } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import type { Authenticator } from '@kubernetes/client-node/dist/auth.js';
import type { User } from '@kubernetes/client-node/dist/config_types.js';
import { valueAt } from '../util/field-path.js';
import { isRecord, stringifyJson } from '../util/json.js';
import { decodeText } from '../util/text.js';
import { EXEC_EXTENSION, fileProblem, isTrue, kubeconfigError, textField, type Entry } from './kubeconfig-file.js';
import type { TlsFiles } from './trust.js';

export interface Credentials extends TlsFiles {
  headers: Record<string, string | string[]>;
}

/** Reads the present credentials. `refused` says that the server turned the last ones down, so no cache may answer. */
export type CredentialSource = (options: { refused: boolean; signal: AbortSignal }) => Promise<Credentials>;

const PLUGIN_TIMEOUT_MS = 30_000;

export function credentialSource(cluster: Entry, user: Entry): CredentialSource {
  const pluginFor = pluginUser(cluster, user);
  let authenticator: Authenticator | undefined;
  return async ({ refused, signal }) => {
    const credentials = await readStoredCredentials(cluster, user);
    if (!pluginFor || credentials.headers.Authorization) return credentials;
    const plugin = pluginFor(credentials.ca);
    if (refused || !authenticator) authenticator = await loadAuthenticator(plugin, signal);
    try {
      await authenticator.applyAuthentication(plugin, credentials);
    } catch (error) {
      // The library's message is the plugin's own output, which can hold the credential.
      const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
      throw missing
        ? kubeconfigError(user.file, "the user's exec command was not found", 'Install it, or correct its path')
        : kubeconfigError(user.file, "the user's credential plugin failed", 'Run kubectl with this file to see why');
    }
    return credentials;
  };
}

/** Everything that needs no plugin. */
export async function readStoredCredentials(cluster: Entry, user: Entry): Promise<Credentials> {
  const headers = impersonationHeaders(user.fields);
  const token = ((await readNamedFile(user, 'tokenFile')) ?? textField(user.fields, 'token'))?.trim();
  const username = textField(user.fields, 'username');
  if (token) {
    headers.Authorization = `Bearer ${token}`;
  } else if (username) {
    const pair = `${username}:${textField(user.fields, 'password') ?? ''}`;
    headers.Authorization = `Basic ${Buffer.from(pair).toString('base64')}`;
  }
  return {
    headers,
    ca: await readPem(cluster, 'certificate-authority'),
    cert: await readPem(user, 'client-certificate'),
    key: await readPem(user, 'client-key'),
  };
}

function impersonationHeaders(fields: Entry['fields']): Credentials['headers'] {
  const headers: Credentials['headers'] = {};
  const add = (header: string, value: unknown): void => {
    if (value) headers[`Impersonate-${header}`] = [value].flat().map(String);
  };
  add('User', fields.as);
  add('Uid', fields['as-uid']);
  add('Group', fields['as-groups']);
  const extra = isRecord(fields['as-user-extra']) ? fields['as-user-extra'] : {};
  for (const [key, values] of Object.entries(extra)) add(`Extra-${encodeURIComponent(key)}`, values);
  return headers;
}

async function readPem(entry: Entry, field: string): Promise<string | undefined> {
  const data = textField(entry.fields, `${field}-data`);
  const pem = data ? decodeText(Buffer.from(data, 'base64')) : await readNamedFile(entry, field);
  if (pem === undefined || pem.includes('-----BEGIN ')) return pem;
  const cause = data ? `${field}-data is not base64-encoded PEM` : `the ${field} file is not PEM`;
  throw kubeconfigError(entry.file, cause, 'Export the kubeconfig again');
}

async function readNamedFile(entry: Entry, field: string): Promise<string | undefined> {
  const path = textField(entry.fields, field);
  if (!path) return undefined;
  try {
    return decodeText(await readFile(resolve(dirname(entry.file), path)));
  } catch (error) {
    throw kubeconfigError(entry.file, `the file that ${field} names ${fileProblem(error)}`, 'Correct that path');
  }
}

/** Builds the library's `User` from the cluster's present CA, which an exec plugin may ask to be told. */
function pluginUser(cluster: Entry, { file, fields }: Entry): ((ca: string | undefined) => User) | undefined {
  const { exec, 'auth-provider': authProvider } = fields;
  if (isRecord(exec)) {
    const command = textField(exec, 'command');
    if (!command) throw kubeconfigError(file, "the user's exec has no command", 'Add one');
    return (ca) => {
      const details = isTrue(exec, 'provideClusterInfo') ? clusterInfo(cluster, ca) : undefined;
      const spec = { interactive: false, cluster: details };
      const info = stringifyJson({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec });
      const env = [exec.env ?? [], { name: 'KUBERNETES_EXEC_INFO', value: info }].flat();
      const program = /[\\/]/.test(command) ? resolve(dirname(file), command) : command;
      return { name: 'user', exec: { command: program, args: exec.args ?? [], env } };
    };
  }
  if (!isRecord(authProvider)) return undefined;
  if (authProvider.name === 'oidc') return () => ({ name: 'user', authProvider });
  throw kubeconfigError(file, "the user's auth-provider is not supported", "Use your provider's exec plugin");
}

/** The fields of a cluster's entry that say how to reach its server, with the CA as data. */
export function inlineClusterFields({ fields }: Entry, ca?: string): Record<string, string | boolean | undefined> {
  return {
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'tls-server-name': textField(fields, 'tls-server-name'),
    'proxy-url': textField(fields, 'proxy-url'),
    'insecure-skip-tls-verify': isTrue(fields, 'insecure-skip-tls-verify') || undefined,
  };
}

function clusterInfo(cluster: Entry, ca: string | undefined): object {
  const { fields } = cluster;
  return {
    server: fields.server,
    ...inlineClusterFields(cluster, ca),
    'disable-compression': isTrue(fields, 'disable-compression') || undefined,
    config: valueAt(fields.extensions, [{ name: EXEC_EXTENSION }, 'extension']) ?? null,
  };
}

// These modules are imported singly, since the library's entry point and its config.js each cost over 50 MiB.
async function loadAuthenticator(user: User, signal: AbortSignal): Promise<Authenticator> {
  if (!user.exec) return new (await import('@kubernetes/client-node/dist/oidc_auth.js')).OpenIDConnectAuth();
  const authenticator = new (await import('@kubernetes/client-node/dist/exec_auth.js')).ExecAuth();
  // Left alone, the library waits for ever on a plugin that hangs or prompts.
  authenticator['execFn'] = (command: string, args: string[], options: SpawnOptions): unknown => {
    const child = spawn(command, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'], signal });
    const timer = setTimeout(() => child.kill('SIGKILL'), PLUGIN_TIMEOUT_MS).unref();
    return child.once('close', () => clearTimeout(timer));
  };
  return authenticator;
}
