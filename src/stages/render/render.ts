import type { GroupResource } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import { hasTemplates, type ObjectInfo } from '../../model/object-info.js';
import type { Renderer, RenderResult } from '../../model/renderer.js';
import type { Manifest } from '../../model/work/manifest.js';
import type { RenderHash, RenderInputs } from '../../model/work/render-hash.js';
import { obtain } from '../../util/collections.js';
import { RENDERERS } from './renderers.js';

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
