import type { ObjectName } from '../api/object.js';
import { SERVICE_ACCOUNTS } from '../api/well-known.js';
import { formatDuration } from '../util/duration.js';
import type { KubeClient } from './client.js';
import { objectPath } from './paths.js';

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
