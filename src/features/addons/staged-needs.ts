import { nameOf } from '../../model/object-id.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { RevisionContent } from '../../model/revision/content.js';
import { recordOf } from '../../model/rollout/state.js';
import type { Manifest } from '../../model/work/manifest.js';
import { obtain } from '../../util/collections.js';
import { parseJson, type Fields } from '../../util/json.js';
import type { AddonView, CoreCaches } from './addons.js';
import { pairKey, type Pair } from './api.js';
import { needsOf, pairOf, parseExtensions, type Needs } from './needs.js';

const pairsByRevision = new WeakMap<RevisionContent, readonly Pair[]>();

/**
 * What a policy needs on one cluster. For a staged policy that goes by the cluster's revision. What only the hub's
 * objects need is not installed ahead of their stage, and not removed either, since a rollback may have left their data.
 */
export function needsOnCluster(
  { caches, addons }: AddonView,
  policy: CompiledPolicy,
  cluster: string,
): Needs | 'unknown' {
  const ofHub = addons.needsOf(policy);
  if (ofHub === 'unknown' || !caches.policyIndex.staged.has(policy.name) || addons.registrations.size === 0)
    return ofHub;
  const held = pairsOfTarget(caches, policy, cluster);
  if (held === 'unknown') return held;
  const { pairs } = needsOf(held, parseExtensions(policy.extensions), [...addons.registrations.values()]);
  const kept = [...ofHub.pairs.keys()].map((pair) => [pair, 'broken'] as const);
  return { pairs: new Map([...kept, ...pairs]), problems: ofHub.problems };
}

function pairsOfTarget(caches: CoreCaches, policy: CompiledPolicy, cluster: string): readonly Pair[] | 'unknown' {
  const state = caches.rollouts.stateOf(policy);
  if (typeof state === 'string') return 'unknown';
  const target = recordOf(state.rollout, cluster);
  if (target === undefined) return [];
  const revision = caches.revisions?.content(target.revision) ?? 'unknown';
  if (revision === 'unknown' || 'problem' in revision) return 'unknown';
  return obtain(pairsByRevision, revision, () => {
    const selected = [...revision.objects.values()].filter(({ followed }) => !followed);
    const manifests = selected.flatMap(({ manifest, delivered }) => manifest ?? delivered?.[0]?.manifest ?? []);
    return [...new Map(manifests.map(pairIn).map((pair) => [pairKey(pair), pair])).values()];
  });
}

function pairIn({ text }: Manifest): Pair {
  const object = parseJson(text) as Fields;
  return pairOf({ ...nameOf(object), spec: object.spec });
}
