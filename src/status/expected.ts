import type { ObjectRef } from '../api/identity.js';
import { EXPAND_TEMPLATES } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { follows } from '../customise/customiser.js';
import type { Properties } from '../customise/properties.js';
import { tailor } from '../customise/tailor.js';
import { prepare, type Manifest } from '../delivery/manifest.js';
import type { Hub } from '../hub/hub.js';

const prepared = new WeakMap<KubeObject, Manifest>();

/**
 * What a cluster's work should hold of this version of a hub object. Versions cannot tell that: an edit may change
 * nothing that is delivered. Undefined if it cannot be made, or not yet.
 */
export function expectedManifest(hub: Hub, object: KubeObject, ref: ObjectRef, cluster: string): Manifest | undefined {
  if (!hub.transforms.synced) return undefined;
  const removals = hub.transforms.removalsFor(ref);
  const templated = object.metadata.annotations?.[EXPAND_TEMPLATES] === 'true';
  const properties = templated ? propertiesOf(hub, cluster) : undefined;
  if (removals.obstacle !== undefined || (templated && properties === undefined)) return undefined;
  const source = prepared.get(object) ?? prepare(object);
  prepared.set(object, source);
  if (follows(undefined, { removals, properties })) return source;
  const tailored = tailor(source, removals, properties);
  return 'manifest' in tailored ? tailored.manifest : undefined;
}

function propertiesOf(hub: Hub, name: string): Properties | undefined {
  hub.properties.use();
  const cluster = hub.cluster(name);
  return typeof cluster === 'string' || !hub.properties.synced ? undefined : hub.properties.of(cluster);
}
