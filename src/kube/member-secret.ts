import { MEMBER_UID, RENEW_AFTER, TOKEN_DURATION } from '../api/marks.js';
import type { KubeObject, ObjectName } from '../api/object.js';
import { SYSTEM_NAMESPACE } from '../api/well-known.js';
import { formatDuration, parseDurationMs } from '../util/duration.js';
import { tokenIn, type Token } from './token.js';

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
