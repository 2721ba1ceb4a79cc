/** One way in which a policy may select an object, as necessary conditions that an index can look up. */
export interface Route {
  /** Undefined means any, here and below. */
  readonly group: string | undefined;
  readonly resources: readonly string[] | undefined;
  readonly namespaces: readonly string[] | undefined;
  /** A matching object has at least one token from each list, so an index may use whichever suits it. */
  readonly anyOf: readonly (readonly string[])[];
}

export const labelToken = (key: string, value: string): string => `l:${key}=${value}`;
export const labelKeyToken = (key: string): string => `k:${key}`;
export const nameToken = (name: string): string => `n:${name}`;
export const namespaceToken = (namespace: string): string => `s:${namespace}`;
/** The same token, held by the object's Namespace. */
export const viaNamespace = (token: string): string => `N${token}`;

export const isLabelToken = (token: string): boolean => token.startsWith('l:');
