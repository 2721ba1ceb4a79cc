import type { Properties } from '../../cache/property-cache.js';
import { digest } from '../../util/text.js';

/** How a manifest was made from its hub object. One that was not customised has no recipe. */
export interface RenderHash {
  /** The hash of the removals; then, if templates were expanded, a dot and the hash of the properties they read. */
  readonly hash: string;
  /** The names of those properties, so that a change to any other is seen to make no difference. */
  readonly reads: readonly string[];
}

export const EVERY_PROPERTY = '*';

/** `properties` is undefined for an object without templates. */
export function hashOfInputs(removals: string, properties: Properties | undefined, reads: readonly string[]): string {
  if (properties === undefined) return removals;
  const read = reads.includes(EVERY_PROPERTY) ? [...properties] : reads.map((name) => [name, properties.get(name)]);
  return `${removals}.${digest(JSON.stringify(read), 12)}`;
}

export function removalsHashOf(renderHash: RenderHash | undefined): string {
  return renderHash?.hash.split('.')[0] ?? '';
}
