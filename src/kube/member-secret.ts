import { MEMBER_UID, RENEW_AFTER, TOKEN_DURATION } from '../api/marks.js';
import type { KubeObject, ObjectName } from '../api/object.js';
import { SERVICE_ACCOUNTS, SYSTEM_NAMESPACE } from '../api/well-known.js';
import { formatDuration, parseDurationMs } from '../util/duration.js';
import type { KubeClient } from './client.js';
import { objectPath } from './paths.js';

const KUBECONFIG_KEY = 'kubeconfig';
const SUFFIX = '-kubeconfig';

/** A member's Secret on the ITS. */
export interface Credentials {
  readonly key: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly kubeconfig: string;
  /** The UID of the member's `kube-system`, as `bindery join` saw it. */
  readonly memberUid: string | undefined;
  /** None for a Secret made by hand, which is left alone. */
  readonly renewal: { readonly token: Token; readonly after: number } | undefined;
  /** The life that `bindery join` asked for, which the member may not have granted. */
  readonly askedMs: number | undefined;
}

/** What a member's Secret records beside its token. What is undefined stays as it is. */
type Notes = Partial<Pick<Credentials, 'memberUid' | 'askedMs'>>;

export function secretOf(cluster: string): Required<ObjectName> {
  return { namespace: SYSTEM_NAMESPACE, name: cluster + SUFFIX };
}

export function clusterOfSecret(name: string): string | undefined {
  return name.endsWith(SUFFIX) ? name.slice(0, -SUFFIX.length) : undefined;
}

export function showSecretOf(cluster: string): string {
  return `Secret ${SYSTEM_NAMESPACE}/${secretOf(cluster).name}`;
}

export function credentialsOf({ metadata, data }: KubeObject): Credentials {
  const encoded = (data as Record<string, string> | undefined)?.[KUBECONFIG_KEY] ?? '';
  const kubeconfig = Buffer.from(encoded, 'base64').toString();
  const { name: key, uid, resourceVersion, annotations } = metadata;
  const after = annotations?.[RENEW_AFTER];
  const token = after === undefined ? undefined : tokenIn(kubeconfig);
  // Text that is no time, such as "now", asks for a renewal, which also mends it.
  const renewal = token && { token, after: Date.parse(after ?? '') || 0 };
  const askedMs = parseDurationMs(annotations?.[TOKEN_DURATION] ?? '');
  return { key, uid, resourceVersion, kubeconfig, memberUid: annotations?.[MEMBER_UID], renewal, askedMs };
}

/** A body for a create or a merge patch. `kubeconfig` holds `token`. */
export function secretBody(kubeconfig: string, token: Token, { memberUid, askedMs }: Notes, metadata: object): object {
  const duration = askedMs === undefined ? undefined : formatDuration(askedMs);
  // By the local clock, so that a member whose clock is wrong does not make every new token look due.
  const renewAfter = new Date(Date.now() + token.lifeMs / 2).toISOString();
  const annotations = { [MEMBER_UID]: memberUid, [RENEW_AFTER]: renewAfter, [TOKEN_DURATION]: duration };
  const data = { [KUBECONFIG_KEY]: Buffer.from(kubeconfig).toString('base64') };
  return { metadata: { ...metadata, annotations }, data };
}

/** The API server issues none that lives less long. */
export const SHORTEST_TOKEN_MS = 600_000;
/** The API server refuses to be asked for more. */
export const LONGEST_TOKEN_MS = 2 ** 32 * 1000;

const TOKEN_FIELD = /\btoken["']?:\s*["']?([\w-]+\.[\w-]+\.[\w-]+)/;

/** A ServiceAccount's token, with what it says of itself. */
export interface Token {
  readonly text: string;
  readonly account: ObjectName;
  readonly issuedAt: number;
  readonly lifeMs: number;
}

/** Undefined unless the kubeconfig holds a ServiceAccount's token that expires. */
export function tokenIn(kubeconfig: string): Token | undefined {
  return parseToken(TOKEN_FIELD.exec(kubeconfig)?.[1] ?? '');
}

/** The server may grant a shorter life than was asked for. */
export async function requestToken(member: KubeClient, account: ObjectName, lifeMs: number): Promise<Token> {
  const expirationSeconds = Math.round(Math.min(Math.max(lifeMs, SHORTEST_TOKEN_MS), LONGEST_TOKEN_MS) / 1000);
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: { expirationSeconds } };
  const path = `${objectPath(SERVICE_ACCOUNTS, account)}/token`;
  const { status } = await member.request<{ status?: { token?: string } }>('POST', path, { body });
  const token = parseToken(status?.token ?? '');
  if (token) return token;
  throw new Error(`${member.server} issued a token that is not a ServiceAccount's JWT; check the server address.`);
}

export function expiryOf({ issuedAt, lifeMs }: Token): Date {
  return new Date(issuedAt + lifeMs);
}

/** What the user should know if the cluster granted a shorter life than was asked for. */
export function warningAboutLife({ lifeMs }: Token, askedMs: number): string | undefined {
  // A token's times are whole seconds.
  if (lifeMs >= askedMs - 1000) return undefined;
  return (
    `Warning: the cluster limits tokens to ${formatDuration(lifeMs)}, not the ${formatDuration(askedMs)} asked for. ` +
    `An outage of the controller, the hub or the cluster may last ${formatDuration(lifeMs / 2)}. ` +
    'After a longer one the token may have expired, and you must run bindery join again.'
  );
}

function parseToken(text: string): Token | undefined {
  try {
    const payload = Buffer.from(text.split('.')[1] ?? '', 'base64url').toString();
    const { sub, iat, exp } = JSON.parse(payload) as { sub: string; iat: number; exp: number };
    const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(sub) ?? [];
    if (name === undefined || !(exp > iat) || Number.isNaN(new Date(exp * 1000).getTime())) return undefined;
    return { text, account: { namespace, name }, issuedAt: iat * 1000, lifeMs: (exp - iat) * 1000 };
  } catch {
    return undefined;
  }
}
