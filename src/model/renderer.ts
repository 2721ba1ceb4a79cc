import type { Manifest } from './work/manifest.js';
import type { RenderInputs } from './work/render-hash.js';

export interface RenderFailure {
  /** The path of the field that could not be rendered. */
  readonly field: string;
  /** Its `subject` may quote the object's data. */
  readonly error: { readonly message: string; readonly subject?: string | undefined };
}

export type RenderResult = { readonly manifest: Manifest } | { readonly failure: RenderFailure };

/** One step in making the manifest for a cluster from the hub's object. It is pure. */
export interface Renderer {
  /** `reads` names the cluster's properties that the result depends on. */
  render(manifest: Manifest, target: RenderInputs): RenderResult & { readonly reads?: readonly string[] };
  /**
   * A hash of what `render` takes from the target. The work stores it, so that a restarted replica can tell without
   * the object's body that there is nothing to render again. Undefined adds nothing to the stored hash.
   */
  hashOfInputs(target: RenderInputs, reads: readonly string[]): string | undefined;
}
