import type { GroupResource } from '../../api/identity.js';
import type { Labels } from '../../api/object.js';
import type { CacheReader } from '../../cache/caches.js';
import { hasTemplates, type ObjectInfo } from '../../model/object-info.js';
import type { Renderer, RenderResult } from '../../model/renderer.js';
import { removeAt } from '../../model/transform-paths.js';
import { manifestOf, type Manifest } from '../../model/work/manifest.js';
import { EVERY_PROPERTY, type Properties, type RenderHash, type RenderInputs } from '../../model/work/render-hash.js';
import { obtain, sum } from '../../util/collections.js';
import { parseJson } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { expand } from './expand.js';

// The server checks this of each manifest, and would refuse the whole work.
const MAX_ANNOTATION_BYTES = 256 * 1024;

export type Parsed = { metadata: { labels?: Labels; annotations?: Labels } };

/** Removes the fields that CustomTransforms name. */
const removeFields: Renderer = {
  render: (manifest, { removals }) => {
    if (removals.paths.length === 0) return { manifest };
    const object = parseJson(manifest.text) as Parsed;
    for (const path of removals.paths) removeAt(object, path);
    return encode(object);
  },
  hashOfInputs: ({ removals }) => removals.hash,
};

/** Expands templates with the cluster's properties. */
const expandTemplates: Renderer = {
  render: (manifest, { properties }) => {
    if (properties === undefined) return { manifest };
    const object = parseJson(manifest.text) as Parsed;
    const { reads, failure } = expand(object, properties);
    return { reads, ...(failure ? { failure } : encode(object)) };
  },
  hashOfInputs: ({ properties }, reads) => properties && hashOfProperties(properties, reads),
};

export function hashOfProperties(properties: Properties, reads: readonly string[]): string {
  const read = reads.includes(EVERY_PROPERTY) ? [...properties] : reads.map((name) => [name, properties.get(name)]);
  return digest(JSON.stringify(read), 12);
}

/** They run in this order. A new one goes last and gives no hash where it does nothing, so stored hashes stay valid. */
const RENDERERS: readonly Renderer[] = [removeFields, expandTemplates];

/** There is no hash if no renderer had anything to do. */
type Rendered = RenderResult & { readonly renderHash?: RenderHash };

/** The last result for each source: by cluster, or under "" if all clusters get the same. */
const results = new WeakMap<Manifest, Map<string, Rendered>>();

/** What an object is rendered with for a cluster. Undefined while the caches cannot tell. */
export function renderInputsFor(
  caches: CacheReader<'transforms' | 'properties' | 'cluster'>,
  object: GroupResource & Pick<ObjectInfo, 'options'>,
  cluster: string,
): RenderInputs | undefined {
  const { transforms, properties } = caches;
  if (!transforms.synced) return undefined;
  const removals = transforms.removalsFor(object);
  if (!hasTemplates(object)) return { removals, properties: undefined };
  const info = caches.cluster(cluster);
  return typeof info === 'string' || !properties.synced ? undefined : { removals, properties: properties.of(info) };
}

/** Runs the renderers, unless the last result for this source and cluster came from the same inputs. */
export function render(source: Manifest, cluster: string, inputs: RenderInputs): Rendered {
  if (follows(undefined, inputs)) return { manifest: source };
  const variants = obtain(results, source, () => new Map<string, Rendered>());
  const variant = inputs.properties ? cluster : '';
  const last = variants.get(variant);
  if (last && follows(last.renderHash, inputs)) return last;
  let result: RenderResult = { manifest: source };
  const reads: string[] = [];
  for (const renderer of RENDERERS) {
    if ('failure' in result) break;
    const step: ReturnType<Renderer['render']> = renderer.render(result.manifest, inputs);
    reads.push(...(step.reads ?? []));
    result = step;
  }
  const rendered = { ...result, renderHash: { hash: hashOf(inputs, reads), reads } };
  variants.set(variant, rendered);
  return rendered;
}

/** Whether rendering with these inputs would give the same manifest as the rendering that was recorded. */
export function follows(renderHash: RenderHash | undefined, inputs: RenderInputs): boolean {
  return (renderHash?.hash ?? '') === hashOf(inputs, renderHash?.reads ?? []);
}

function hashOf(inputs: RenderInputs, reads: readonly string[]): string {
  return RENDERERS.flatMap((renderer) => renderer.hashOfInputs(inputs, reads) ?? []).join('.');
}

export function encode(object: Parsed): RenderResult {
  const { metadata } = object;
  const bytes = sum(Object.entries(metadata.annotations ?? {}).flat(), (text) => Buffer.byteLength(text));
  if (bytes > MAX_ANNOTATION_BYTES) {
    const error = { message: `the annotations grow past ${MAX_ANNOTATION_BYTES} bytes` };
    return { failure: { field: '$.metadata.annotations', error } };
  }
  // The server drops these from a manifest when empty, so the stored work would never equal the wanted one.
  for (const field of ['labels', 'annotations'] as const) {
    if (Object.keys(metadata[field] ?? {}).length === 0) delete metadata[field];
  }
  return { manifest: manifestOf(object) };
}
