import type { ObjectRef } from '../../api/identity.js';
import { EXPAND_TEMPLATES } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import type { CacheReader } from '../../cache/caches.js';
import { contentOf } from '../../model/status/content.js';
import type { Carried } from '../../model/status/currency.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import { entryIn } from '../../model/work/packing.js';
import { follows, type Properties, type RenderInputs } from '../../model/work/render-hash.js';
import { render } from './render.js';

export type RenderCaches = CacheReader<'transforms' | 'properties' | 'cluster' | 'carriers'>;

const prepared = new WeakMap<KubeObject, Manifest>();

/** `unknown`: a cache is not filled yet. `unmakeable`: a template or a transform is at fault. */
type Expectation = Manifest | 'unknown' | 'unmakeable';

/**
 * What a cluster's work should hold of this version of a hub object. Versions cannot tell that: an edit may change
 * nothing that is delivered. Undefined if it cannot be made, or not yet.
 */
export function expectedManifest(
  caches: RenderCaches,
  object: KubeObject,
  ref: ObjectRef,
  cluster: string,
): Manifest | undefined {
  const expected = new Expected(caches, ref).on(cluster, object);
  return typeof expected === 'string' ? undefined : expected;
}

/** What each cluster should hold of one hub object. A change of its status alone expands no template again. */
export class Expected {
  /** By cluster, or under "" if all clusters get the same. */
  private readonly made = new Map<string, RenderInputs & { source: Manifest; result: Expectation }>();

  constructor(
    private readonly caches: RenderCaches,
    private readonly ref: ObjectRef,
  ) {}

  on(cluster: string, object: KubeObject): Expectation {
    const { caches } = this;
    if (!caches.transforms.synced) return 'unknown';
    const removals = caches.transforms.removalsFor(this.ref);
    const templated = object.metadata.annotations?.[EXPAND_TEMPLATES] === 'true';
    const properties = templated ? propertiesOf(caches, cluster) : undefined;
    if (removals.obstacle !== undefined) return 'unmakeable';
    if (templated && properties === undefined) return 'unknown';
    const source = prepared.get(object) ?? prepare(object);
    prepared.set(object, source);
    if (follows(undefined, { removals, properties })) return source;
    const variant = templated ? cluster : '';
    const made = this.made.get(variant);
    if (made?.source === source && made.removals.hash === removals.hash && made.properties === properties) {
      return made.result;
    }
    const rendered = render(source, removals, properties);
    const result = 'manifest' in rendered ? rendered.manifest : 'unmakeable';
    this.made.set(variant, { source, removals, properties, result });
    return result;
  }

  /** The works that carry the object to a cluster, without those that are known to hold other content than they should. */
  carriers(cluster: string, object: KubeObject): Carried[] {
    return this.caches.carriers(this.ref.key, cluster).flatMap((work) => {
      const entry = entryIn(work, this.ref.key);
      // KubeStellar's transport wraps by rules of its own.
      const expected = work.hub === undefined ? 'unknown' : this.on(cluster, object);
      if (entry === undefined || expected === 'unmakeable') return [];
      return expected === 'unknown' || contentOf(expected) === contentOf(entry.manifest) ? [{ work, entry }] : [];
    });
  }
}

function propertiesOf(caches: RenderCaches, name: string): Properties | undefined {
  caches.properties.use();
  const cluster = caches.cluster(name);
  return typeof cluster === 'string' || !caches.properties.synced ? undefined : caches.properties.of(cluster);
}
