/** A type apart from its version: one object served under several versions is one object. */
export interface GroupResource {
  readonly group: string;
  readonly resource: string;
}

/** Which object. A cluster-scoped object's namespace is "". */
export interface ObjectRef extends GroupResource {
  readonly key: string;
  readonly namespace: string;
  readonly name: string;
}

/** As kubectl spells it, which is also the name of the type's CRD. */
export function typeKey({ group, resource }: GroupResource): string {
  return group === '' ? resource : `${resource}.${group}`;
}

export function refTo({ group, resource }: GroupResource, namespace: string | undefined, name: string): ObjectRef {
  return { key: `${group}/${resource}/${namespace ?? ''}/${name}`, group, resource, namespace: namespace ?? '', name };
}

/** The inverse of a reference's `key`. */
export function refOfKey(key: string): ObjectRef {
  const [group = '', resource = '', namespace, ...name] = key.split('/');
  return refTo({ group, resource }, namespace, name.join('/'));
}

export function describe(ref: ObjectRef): string {
  return `${typeKey(ref)} ${ref.namespace === '' ? '' : `${ref.namespace}/`}${ref.name}`;
}

export function groupOf(apiVersion: string): string {
  const slash = apiVersion.indexOf('/');
  return slash < 0 ? '' : apiVersion.slice(0, slash);
}

export function apiVersionOf({ group, version }: { group: string; version: string }): string {
  return group === '' ? version : `${group}/${version}`;
}

/** False for a name that no API server would store, which only a hand-written entry can hold. */
export function isPossibleName(name: string): boolean {
  return name !== '' && name !== '.' && name !== '..' && !/[/%]/.test(name);
}

/** What a namespace's name must be. */
export function isDnsLabel(name: string): boolean {
  return /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/.test(name);
}
