import type { Labels } from '../../api/object.js';
import type { Renderer, RenderResult } from '../../model/renderer.js';
import { removeAt } from '../../model/transform-paths.js';
import { manifestOf } from '../../model/work/manifest.js';
import { EVERY_PROPERTY } from '../../model/work/render-hash.js';
import { sum } from '../../util/collections.js';
import { parseJson } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { expand } from './expand.js';

// The server checks this of each manifest, and would refuse the whole work.
const MAX_ANNOTATION_BYTES = 256 * 1024;

type Parsed = { metadata: { labels?: Labels; annotations?: Labels } };

/** Removes the fields that CustomTransforms name. */
const transforms: Renderer = {
  render: (manifest, { removals }) => {
    if (removals.paths.length === 0) return { manifest };
    const object = parseJson(manifest.text) as Parsed;
    for (const path of removals.paths) removeAt(object, path);
    return encode(object);
  },
  hashOfInputs: ({ removals }) => removals.hash,
};

/** Expands templates with the cluster's properties. */
const templates: Renderer = {
  render: (manifest, { properties }) => {
    if (properties === undefined) return { manifest };
    const object = parseJson(manifest.text) as Parsed;
    const { reads, failure } = expand(object, properties);
    return { reads, ...(failure ? { failure } : encode(object)) };
  },
  hashOfInputs: ({ properties }, reads) => {
    if (properties === undefined) return undefined;
    const read = reads.includes(EVERY_PROPERTY) ? [...properties] : reads.map((name) => [name, properties.get(name)]);
    return digest(JSON.stringify(read), 12);
  },
};

/** They run in this order. A new one goes last and gives no hash where it does nothing, so stored hashes stay valid. */
export const RENDERERS: readonly Renderer[] = [transforms, templates];

function encode(object: Parsed): RenderResult {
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
