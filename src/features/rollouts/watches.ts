// The policy and the ManagedClusters decide who is in which stage. What reads find of them is not put into the caches,
// since the guard against mass removals goes by how a change arrives there. A rollout waits for their watches instead.
import { setTimeout as sleep } from 'node:timers/promises';
import { refTo } from '../../api/identity.js';
import type { Metadata } from '../../api/object.js';
import { CLUSTERS, POLICIES } from '../../api/well-known.js';
import type { Cached, Lister } from '../../cache/cache.js';
import { compareRevisions } from '../../kube/revision.js';
import type { RolloutDependencies } from './dependencies.js';

const LONGEST_WAIT_MS = 5_000;
const LOOK_EVERY_MS = 10;

/** Resolves once the caches have the policy and these clusters as they were when it was called, or later. */
export async function awaitWatches(deps: RolloutDependencies, clusters: readonly string[] | 'all'): Promise<void> {
  const { caches, verifier, name } = deps;
  const [policy, found] = await Promise.all([
    verifier.wds.get(POLICIES, { name }, { metadataOnly: true }),
    readClusters(deps, clusters),
  ]);
  const whatIsLate = (): string | undefined => {
    if (policy && isBehind(caches.policies, name, policy.metadata)) return `BindingPolicy ${name}`;
    const late = found.find((each) => isBehind(caches.clusters, refTo(CLUSTERS, '', each.name).key, each));
    return late && `ManagedCluster ${late.name}`;
  };
  const endsAt = performance.now() + LONGEST_WAIT_MS;
  for (let late = whatIsLate(); late !== undefined; late = whatIsLate()) {
    if (performance.now() > endsAt) throw new Error(`the hub's watch has yet to show the last change of ${late}.`);
    await sleep(LOOK_EVERY_MS, undefined, { ref: false });
  }
}

async function readClusters(
  { its, verifier }: RolloutDependencies,
  names: readonly string[] | 'all',
): Promise<Metadata[]> {
  if (names !== 'all') {
    const read = await Promise.all(names.map((name) => verifier.its.get(CLUSTERS, { name }, { metadataOnly: true })));
    return read.flatMap((each) => each?.metadata ?? []);
  }
  const listed: Metadata[] = [];
  for await (const { metadata } of its.listItems(CLUSTERS, { metadataOnly: true })) listed.push(metadata);
  return listed;
}

/** An object that the cache lacks may have been deleted since, which the watch's own revision shows. */
function isBehind(cache: Lister<Cached>, key: string, { resourceVersion }: Metadata): boolean {
  return compareRevisions(cache.items.get(key)?.resourceVersion ?? cache.watchedRevision, resourceVersion) < 0;
}
