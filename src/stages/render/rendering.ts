import { describe } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import type { FleetFacts } from '../../model/facts.js';
import { hasTemplates, isSecret, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { RenderFailure } from '../../model/renderer.js';
import { wakeKey, type WakeKey } from '../../model/wake-keys.js';
import type { Manifest } from '../../model/work/manifest.js';
import type { RenderHash, RenderInputs } from '../../model/work/render-hash.js';
import { quote } from '../../util/text.js';
import { render } from './render.js';

export type RenderCaches = CacheReader<'transforms' | 'properties' | keyof FleetFacts>;

/** One object on its way to one cluster. */
export interface RenderTarget {
  /** Without one, it is rendered as the policies that want it there would have it. */
  readonly policy?: CompiledPolicy | undefined;
  readonly object: ObjectInfo;
  readonly cluster: string;
}

/** Why there is no rendering, so that what was delivered stays. `unknown` ends once some cache is filled. */
export interface Unrendered {
  readonly state: 'unknown' | 'blocked';
  readonly problem: string;
  readonly wakeOn: readonly WakeKey[];
}

export interface Rendering {
  readonly manifest: Manifest;
  readonly renderHash?: RenderHash | undefined;
  readonly inputs: RenderInputs;
}

/** What the cluster is to hold of an object whose stripped body is `source`. It reads only the caches. */
export function renderingOf(caches: RenderCaches, target: RenderTarget, source: Manifest): Rendering | Unrendered {
  const inputs = inputsOf(caches, target);
  return 'problem' in inputs ? inputs : renderWith(target, source, inputs);
}

/** All that the rendering depends on besides the body. A work's `renderHash` can be compared with it by `follows`. */
export function inputsOf(caches: RenderCaches, { object, cluster }: RenderTarget): RenderInputs | Unrendered {
  const { transforms, properties } = caches;
  const wakeOn = [wakeKey.lists, wakeKey.cluster(cluster)];
  if (!transforms.synced) return { state: 'unknown', problem: 'The CustomTransforms are not known.', wakeOn };
  const removals = transforms.removalsFor(object);
  if (removals.obstacle !== undefined) return { state: 'blocked', problem: removals.obstacle, wakeOn };
  if (!hasTemplates(object)) return { removals, properties: undefined };
  properties.use();
  const info = caches.cluster(cluster);
  if (info === 'unknown' || !properties.synced)
    return { state: 'unknown', problem: "The clusters' properties are not known.", wakeOn };
  if (info !== 'absent') return { removals, properties: properties.of(info) };
  const problem = `Cannot expand templates for cluster ${cluster}: create its ManagedCluster.`;
  return { state: 'blocked', problem, wakeOn };
}

export function renderWith(target: RenderTarget, source: Manifest, inputs: RenderInputs): Rendering | Unrendered {
  const result = render(source, target.cluster, inputs);
  if ('manifest' in result) return { ...result, inputs };
  return { state: 'blocked', problem: failureMessage(target, result.failure), wakeOn: [] };
}

function failureMessage({ object, cluster }: RenderTarget, { field, error }: RenderFailure): string {
  const quoted = error.subject === undefined || isSecret(object) ? '' : `: ${quote(error.subject)}`;
  return (
    `Cannot expand ${describe(object)} for cluster ${cluster} at ${field}: ${error.message}${quoted}. ` +
    "Mend the template or the cluster's properties; a version that was delivered stays."
  );
}
