import pLimit from 'p-limit';
import { apiVersionOf, typeKey } from '../api/identity.js';
import type { ResourceType } from '../api/object.js';
import type { KubeClient } from './client.js';
import { messageOf, requestError } from './errors.js';
import { groupVersionPath } from './paths.js';

export interface ServedType extends ResourceType {
  singular: string;
  shortNames: string[];
  verbs: string[];
  /** It has the status subresource. */
  hasStatus: boolean;
}

export interface Discovery {
  /** One per group and resource. A failed group has none, which does not mean that it serves none. */
  types: ServedType[];
  /** By type key, every version that is served, the preferred one first. */
  versions?: Map<string, string[]>;
  /** From group to cause. */
  failedGroups: Map<string, string>;
}

/** Types are in order of preference. A group that failed has none. */
type Group = { name: string; types: ServedType[]; failure?: string };

interface AggregatedGroup {
  metadata?: { name?: string };
  versions?: { version: string; freshness?: string; resources?: AggregatedResource[] }[];
}

interface AggregatedResource extends Pick<LegacyResource, 'shortNames' | 'verbs'> {
  resource: string;
  responseKind?: { kind?: string };
  scope: string;
  singularResource?: string;
  subresources?: { subresource: string }[];
}

interface LegacyResource {
  name: string;
  kind: string;
  namespaced: boolean;
  singularName?: string;
  shortNames?: string[];
  verbs?: string[];
}

type LegacyGroup = { name: string; versions: { version: string }[]; preferredVersion?: { version: string } };

type Root =
  | { kind: 'APIGroupDiscoveryList'; items?: AggregatedGroup[] }
  | { kind: 'APIVersions'; versions: string[] }
  | { kind: 'APIGroupList'; groups: LegacyGroup[] };

const ACCEPT = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .concat('application/json')
  .join(',');
const GROUP_DEADLINE_MS = 3000;
const GROUPS_AT_ONCE = 16;

/** Throws only if /api or /apis fail. */
export async function discover(client: KubeClient): Promise<Discovery> {
  const groups = await Promise.all([readRoot(client, '/api'), readRoot(client, '/apis')]);
  const types = new Map<string, ServedType>();
  const versions = new Map<string, string[]>();
  const failedGroups = new Map<string, string>();
  for (const group of groups.flat()) {
    if (group.failure !== undefined) failedGroups.set(group.name, group.failure);
    for (const type of group.types) {
      const key = typeKey(type);
      if (!types.has(key)) types.set(key, type);
      versions.set(key, [...(versions.get(key) ?? []), type.version]);
    }
  }
  return { types: [...types.values()], versions, failedGroups };
}

async function readRoot(client: KubeClient, path: string): Promise<Group[]> {
  const root = await client.request<Root | null>('GET', path, { accept: ACCEPT });
  switch (root?.kind) {
    case 'APIGroupDiscoveryList':
      return (root.items ?? []).map(readAggregatedGroup);
    case 'APIVersions':
      return [await readLegacyGroup(client, '', root.versions)];
    case 'APIGroupList':
      return pLimit(GROUPS_AT_ONCE).map(root.groups, ({ name, versions, preferredVersion }) => {
        const ordered = [...(preferredVersion ? [preferredVersion] : []), ...versions].map(({ version }) => version);
        return readLegacyGroup(client, name, [...new Set(ordered)]);
      });
    default: {
      const cause = 'the answer is not a discovery document; check the server address';
      throw requestError({ server: client.server, method: 'GET', path }, 'InvalidAnswer', cause, 200);
    }
  }
}

function readAggregatedGroup({ metadata, versions = [] }: AggregatedGroup): Group {
  const group = metadata?.name ?? '';
  const stale = versions.find(({ freshness }) => freshness === 'Stale');
  if (stale) {
    const apiVersion = apiVersionOf({ group, version: stale.version });
    const failure = `the API server cannot reach ${apiVersion}; repair or delete its APIService`;
    return { name: group, types: [], failure };
  }
  const types = versions.flatMap(({ version, resources }) =>
    (resources ?? []).flatMap(({ resource: name, responseKind, scope, singularResource, subresources, ...rest }) => {
      // An entry with no kind is there only to hold subresources.
      if (!responseKind?.kind) return [];
      const legacy = { ...rest, name, kind: responseKind.kind, namespaced: scope === 'Namespaced' };
      const hasStatus = subresources?.some(({ subresource }) => subresource === 'status') ?? false;
      return servedType(group, version, { ...legacy, singularName: singularResource }, hasStatus);
    }),
  );
  return { name: group, types };
}

async function readLegacyGroup(client: KubeClient, name: string, versions: string[]): Promise<Group> {
  const signal = AbortSignal.timeout(GROUP_DEADLINE_MS);
  const readVersion = async (version: string): Promise<ServedType[]> => {
    const path = groupVersionPath(name, version);
    const list = await client.request<{ kind?: string; resources?: LegacyResource[] }>('GET', path, { signal });
    if (list.kind !== 'APIResourceList') throw new Error(`${path} did not answer with a list of resources`);
    const resources = (list.resources ?? []).filter((resource) => !resource.name.includes('/'));
    const names = new Set(list.resources?.map((resource) => resource.name));
    return resources.map((resource) => servedType(name, version, resource, names.has(`${resource.name}/status`)));
  };
  try {
    return { name, types: (await Promise.all(versions.map(readVersion))).flat() };
  } catch (error) {
    const failure = signal.aborted ? `no answer came in ${GROUP_DEADLINE_MS / 1000} s` : messageOf(error);
    return { name, types: [], failure };
  }
}

function servedType(group: string, version: string, listed: LegacyResource, hasStatus: boolean): ServedType {
  const { name: resource, kind, namespaced, singularName, shortNames, verbs } = listed;
  const names = { singular: singularName || kind.toLowerCase(), shortNames: shortNames ?? [] };
  return { group, version, resource, kind, namespaced, ...names, verbs: verbs ?? [], hasStatus };
}
