import { canonicalJson, parseJson } from '../../util/json.js';
import { digest } from '../../util/text.js';
import type { Manifest } from '../work/manifest.js';

const digests = new WeakMap<Manifest, string>();

/** Equal for manifests that differ only in metadata, since a new label starts no rollout. */
export function contentOf(manifest: Manifest): string {
  const content =
    digests.get(manifest) ?? digest(canonicalJson({ ...(parseJson(manifest.text) as object), metadata: null }), 12);
  digests.set(manifest, content);
  return content;
}
