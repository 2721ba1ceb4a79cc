import type { Caches } from '../../../cache/caches.js';
import { entryIn } from '../../../model/work/packing.js';
import type { Stage } from '../feature.js';
import { rightsLacked } from '../rollout/access.js';
import { clustersIn, describeCluster, hasFailed, viewOf } from '../rollout/report.js';
import type { StageInput } from './stages.js';

/**
 * Gives a stage for each staged policy that sends an object to a cluster. It is done once the cluster has been given the
 * object's present version, whatever the rollout still waits for.
 */
export function rolloutStages(caches: Caches, policies: readonly string[]): (input: StageInput) => Stage[] {
  const lacked = rightsLacked(caches.rollouts.caches);
  const views = policies.flatMap((name) => {
    const view = caches.works.knows(name) ? viewOf(caches, caches.policy(name)) : undefined;
    return view ? [{ view, clusters: clustersIn(view.stages) }] : [];
  });
  return ({ contents, object, cluster, policies: senders }) =>
    views.flatMap(({ view: { policy, phase, message, state }, clusters }): Stage[] => {
      if (!senders.includes(policy)) return [];
      const ends = (how: Stage['state'], text: string): Stage[] => [
        { stage: 'rollout', state: how, message: `policy ${policy}: ${text}` },
      ];
      const isGiven = caches.works.carriers(object.key, cluster).some((work) => {
        const entry = entryIn(work, object.key);
        return entry !== undefined && contents.compare(entry, object, cluster) === 'current';
      });
      if (lacked !== undefined) return ends(isGiven ? 'skipped' : 'unknown', `its rollout is not known. ${lacked}`);
      const own = clusters.get(cluster);
      const standing = own ? `${cluster} ${describeCluster(own)}. ` : '';
      if (isGiven) return ends('done', standing + (phase === 'Complete' && !state?.pinned ? '' : message));
      const isStopped = hasFailed(phase) || phase === 'Frozen' || phase === 'Paused' || state?.pinned;
      // It holds the newest revision, which does not have this version.
      const isUncut = own?.holds !== undefined && own.holds === state?.latest;
      const why = isUncut && phase !== 'Frozen' ? 'Its present version is in no revision yet.' : message;
      return ends(isStopped && !isUncut ? 'stopped' : 'waiting', standing + why);
    });
}
