import { MEMBER_UID, RENEW_AFTER } from '../api/marks.js';
import type { KubeObject, ObjectName } from '../api/object.js';
import { SYSTEM_NAMESPACE } from '../api/well-known.js';
import { renewAfter, tokenIn, type Token } from './token.js';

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
}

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
  return { key, uid, resourceVersion, kubeconfig, memberUid: annotations?.[MEMBER_UID], renewal };
}

/** A body for a create or a merge patch. `kubeconfig` holds `token`. */
export function secretBody(kubeconfig: string, token: Token, memberUid: string | undefined, metadata: object): object {
  return {
    metadata: { ...metadata, annotations: { [MEMBER_UID]: memberUid, [RENEW_AFTER]: renewAfter(token) } },
    data: { [KUBECONFIG_KEY]: Buffer.from(kubeconfig).toString('base64') },
  };
}
