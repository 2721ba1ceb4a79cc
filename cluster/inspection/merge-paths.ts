import type { ClusterPath, PolicyVerdict } from '../../src/tools/query/explain/explain.js';
import type { Stage } from '../../src/tools/query/feature.js';
import { SetMap } from '../../src/util/collections.js';
import { someOf } from '../../src/util/text.js';

/** One replica's part in an explanation. */
export interface Share {
  /** The policies that select the object, and that it speaks for. */
  readonly policies: readonly string[];
  /** The clusters on which a work of one of its own policies holds the object. */
  readonly carrying: readonly string[];
  /** The object's way to each cluster, as far as its caches show it. */
  readonly paths: readonly ClusterPath[];
}

const STAGES: readonly Stage['stage'][] = [
  'clause',
  'policy',
  'binding',
  'rollout',
  'manifestWork',
  'member',
  'status',
  'health',
];

/**
 * Takes for each cluster the path that gets furthest, since one work is enough to deliver an object. `own` is what
 * the replica that was asked makes of it, which is only right about selection.
 */
export function mergePaths(
  own: readonly ClusterPath[],
  selecting: readonly Pick<PolicyVerdict, 'name' | 'clusters'>[],
  shares: readonly Share[],
): ClusterPath[] {
  const senders = new SetMap<string, string>();
  for (const { name, clusters } of selecting) for (const cluster of clusters) senders.add(cluster, name);
  const best = new Map(own.map((path) => [path.name, { path, rank: -1 }]));
  for (const { policies, carrying, paths } of shares) {
    const carried = new Set(carrying);
    for (const path of paths) {
      const carries = carried.has(path.name);
      if (!carries && !policies.some((policy) => senders.get(path.name).has(policy))) continue;
      // Of two that stop at the same stage, the one that has a work can say more.
      const rank = 2 * progressOf(path) + Number(carries);
      if (rank > (best.get(path.name)?.rank ?? -1)) best.set(path.name, { path, rank });
    }
  }
  const answered = new Set(shares.flatMap(({ policies }) => policies));
  return [...best.values()]
    .map(({ path, rank }) => {
      const unanswered = [...senders.get(path.name)].filter((policy) => !answered.has(policy));
      const isHeld = rank >= 0 && progressOf(path) > STAGES.indexOf('manifestWork');
      return unanswered.length === 0 || isHeld ? path : withUnknownWorks(path, unanswered);
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

function progressOf({ stopsAt }: ClusterPath): number {
  return stopsAt === null ? STAGES.length : STAGES.indexOf(stopsAt);
}

function withUnknownWorks({ name, stages }: ClusterPath, policies: readonly string[]): ClusterPath {
  const stage = 'manifestWork';
  const message = `the ManifestWorks of ${someOf(policies)} are not known, since no owner has answered with them`;
  // Which revision a cluster holds is also told by the works.
  const earlier = stages.filter((each) => STAGES.indexOf(each.stage) < STAGES.indexOf('rollout'));
  return { name, stages: [...earlier, { stage, state: 'unknown', message }], stopsAt: stage };
}
