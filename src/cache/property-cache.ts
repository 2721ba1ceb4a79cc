import { isDeepStrictEqual } from 'node:util';
import type { KubeObject, Labels } from '../api/object.js';
import { CLUSTERS, CONFIG_MAPS, PROPERTIES_NAMESPACE } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import { infoOf, type ObjectInfo } from '../model/object-info.js';
import { isPropertyName } from '../model/property-names.js';
import type { Properties } from '../model/work/render-hash.js';
import { compare } from '../util/collections.js';
import { OnDemandCache } from './on-demand-cache.js';
import type { Reader } from './reader.js';

/** The ConfigMap that is named after a cluster. */
interface PropertyMap {
  readonly key: string;
  readonly resourceVersion: string;
  readonly entries: readonly [string, string][];
}

/** The ConfigMaps with the clusters' properties. The first object with templates starts its watch. */
export class PropertyCache extends OnDemandCache<PropertyMap> {
  private readonly merged = new WeakMap<ObjectInfo, { map: PropertyMap | undefined; properties: Properties }>();

  constructor(client: KubeClient) {
    super({ client, type: CONFIG_MAPS, namespace: PROPERTIES_NAMESPACE, slim: parseMap });
  }

  of(cluster: ObjectInfo): Properties {
    const map = this.items.get(cluster.name);
    const known = this.merged.get(cluster);
    if (known && known.map === map) return known.properties;
    const properties = merge(cluster, map);
    this.merged.set(cluster, { map, properties });
    return properties;
  }
}

/** From consistent reads. Undefined if the cluster does not exist. */
export async function readProperties(reader: Reader, name: string): Promise<Properties | undefined> {
  const [cluster, map] = await Promise.all([
    reader.get(CLUSTERS, { name }, { metadataOnly: true }),
    reader.get(CONFIG_MAPS, { namespace: PROPERTIES_NAMESPACE, name }),
  ]);
  return cluster && merge(infoOf(CLUSTERS, cluster.metadata), map && parseMap(map));
}

export function givesSameProperties(a: ObjectInfo | undefined, b: ObjectInfo | undefined): boolean {
  return isDeepStrictEqual(a && merge(a, undefined), b && merge(b, undefined));
}

function merge({ name, labels, options }: ObjectInfo, map: PropertyMap | undefined): Properties {
  const fromCluster = [{ clusterName: name }, labels, options].flatMap((source) => entriesOf(source, 'utf8'));
  const lastWins = new Map([...fromCluster, ...(map?.entries ?? [])]);
  return new Map([...lastWins].sort(([a], [b]) => compare(a, b)));
}

function parseMap({ metadata, data, binaryData }: KubeObject): PropertyMap {
  const entries = [...entriesOf(data as Labels, 'utf8'), ...entriesOf(binaryData as Labels, 'base64')];
  return { key: metadata.name, resourceVersion: metadata.resourceVersion, entries };
}

function entriesOf(source: Labels | undefined, encoding: 'utf8' | 'base64'): [string, string][] {
  return Object.entries(source ?? {})
    .filter(([name]) => isPropertyName(name))
    .map(([name, value]) => [name, Buffer.from(value, encoding).toString('latin1')]);
}
