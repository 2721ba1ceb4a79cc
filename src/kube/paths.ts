import type { ObjectName, ResourcePath } from '../api/object.js';

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;

export function groupVersionPath(group: string, version: string): string {
  return group ? `/apis/${segment(group)}/${segment(version)}` : `/api/${segment(version)}`;
}

export function collectionPath(type: ResourcePath, namespace: string | undefined): string {
  const scope = namespace ? `/namespaces/${segment(namespace)}` : '';
  return `${groupVersionPath(type.group, type.version)}${scope}/${segment(type.resource)}`;
}

export function objectPath(type: ResourcePath, at: ObjectName): string {
  return `${collectionPath(type, at.namespace)}/${segment(at.name)}`;
}

export function queryString(query: Query | undefined): string {
  const given = Object.entries(query ?? {}).filter(([, value]) => value !== undefined && value !== '');
  const pairs = given.map(([key, value]) => `${encodeURIComponent(key)}=${encodeURIComponent(String(value))}`);
  return pairs.length > 0 ? `?${pairs.join('&')}` : '';
}

/** What a path addresses, or undefined if it is no resource's. The parts stay URL-encoded. */
export function parsePath(path: string): { resource: string; namespace?: string; name?: string } | undefined {
  const match = /^\/(?:api|apis\/([^/]+))\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/?]+)(?:\/([^?]+))?/.exec(path);
  if (!match) return undefined;
  const [, group, namespace, resource = '', name] = match;
  return { resource: group ? `${resource}.${group}` : resource, namespace, name };
}

function segment(text: string): string {
  // The server decodes before it routes, so these would address something else: an empty name, a whole collection.
  if (!text || text === '.' || text === '..' || text.includes('/')) {
    throw new Error(`${JSON.stringify(text)} is not a Kubernetes name: it may not be empty, "." or "..", or hold "/".`);
  }
  return encodeURIComponent(text);
}
