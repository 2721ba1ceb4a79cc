import type { Labels } from '../../api/object.js';
import { removeAt } from '../../model/transform-paths.js';
import { manifestOf, type Manifest } from '../../model/work/manifest.js';
import { hashOfInputs, type Properties, type Removals, type RenderHash } from '../../model/work/render-hash.js';
import { sum } from '../../util/collections.js';
import { parseJson } from '../../util/json.js';
import { expand, type Failure } from './expand.js';
import { TemplateError } from './template/budget.js';

// The server checks this of each manifest, and would refuse the whole work.
const MAX_ANNOTATION_BYTES = 256 * 1024;

export type Rendered = { readonly renderHash: RenderHash } & (
  { readonly manifest: Manifest } | { readonly failure: Failure }
);

/** Removes fields, then expands templates if there are properties. */
export function render(source: Manifest, removals: Removals, properties: Properties | undefined): Rendered {
  const object = parseJson(source.text) as { metadata: { labels?: Labels; annotations?: Labels } };
  for (const path of removals.paths) removeAt(object, path);
  const { reads = [], failure } = properties ? expand(object, properties) : {};
  const renderHash = { hash: hashOfInputs(removals.hash, properties, reads), reads };
  if (failure) return { renderHash, failure };
  const { metadata } = object;
  if (
    sum(Object.entries(metadata.annotations ?? {}).flat(), (text) => Buffer.byteLength(text)) > MAX_ANNOTATION_BYTES
  ) {
    const error = new TemplateError(`the annotations grow past ${MAX_ANNOTATION_BYTES} bytes`);
    return { renderHash, failure: { field: '$.metadata.annotations', error } };
  }
  // The server drops these from a manifest when empty, so the stored work would never equal the wanted one.
  for (const field of ['labels', 'annotations'] as const) {
    if (Object.keys(metadata[field] ?? {}).length === 0) delete metadata[field];
  }
  return { renderHash, manifest: manifestOf(object) };
}
