import { refTo, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import { CRDS, NAMESPACES } from '../../api/well-known.js';

const CONTAINERS = [typeKey(NAMESPACES), typeKey(CRDS)];
/** OCM's agent cannot tell whether it made one of these, so a pull member keeps them unless it is told otherwise. */
const KEPT_BY_DEFAULT = [...CONTAINERS, 'persistentvolumeclaims'];
const DATA_HOLDERS = [...KEPT_BY_DEFAULT, 'persistentvolumes'];

/** Deleting one of these takes data, or other objects, with it. */
export function holdsData(type: GroupResource): boolean {
  return DATA_HOLDERS.includes(typeKey(type));
}

/** Whether a member keeps an object of this type under that value of `bindery.dev/keep-data`. */
export function isKeptAsData(type: GroupResource, keepData: boolean | undefined, direct: boolean): boolean {
  if (keepData !== undefined) return keepData && holdsData(type);
  return !direct && KEPT_BY_DEFAULT.includes(typeKey(type));
}

export function isContainerType(type: GroupResource): boolean {
  return CONTAINERS.includes(typeKey(type));
}

/** The Namespace and the CRD whose deletion would take the object with it. Only a group with a dot can have a CRD. */
export function containersOf(ref: ObjectRef): ObjectRef[] {
  return [
    ...(ref.namespace === '' ? [] : [refTo(NAMESPACES, '', ref.namespace)]),
    ...(ref.group.includes('.') ? [refTo(CRDS, '', typeKey(ref))] : []),
  ];
}
