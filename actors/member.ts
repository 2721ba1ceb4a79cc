import { MEMBER_FINALIZER } from '../src/api/marks.js';
import { SYSTEM_NAMESPACE, WORKS } from '../src/api/well-known.js';
import { byName, Cache, type Change } from '../src/cache/cache.js';
import { MemberController, type MemberMessage } from '../src/controllers/member/controller.js';
import { modeOf } from '../src/model/cluster-record.js';
import type { WorkStatus } from '../src/model/status/work-status.js';
import type { ActorManager } from './manager.js';

/** Adds an actor for each direct member. It watches its own mailbox, and is told of its cluster and WorkStatuses. */
export function addMemberActors(manager: ActorManager): void {
  const { caches, services, memberGates, memberReporters } = manager;
  const { clusters, workStatuses, partition } = caches;
  const names = (): string[] => [...clusters.items.values()].map(({ name }) => name);
  const actors = manager.addActors<MemberMessage>({
    kind: 'member',
    names,
    exists: (name) => {
      const cluster = caches.cluster(name);
      if (typeof cluster === 'string') return false;
      return modeOf(cluster) !== 'departing' || (cluster.finalizers?.includes(MEMBER_FINALIZER) ?? false);
    },
    create: (context, send) => new MemberController({ ...services, ...context, memberGates, memberReporters }, send),
  });
  clusters.on('change', ({ before, after }) => actors.sync((after ?? before)?.name ?? '', { type: 'clusterChanged' }));
  const statusChanged = ({ before, after }: Change<WorkStatus>): void => {
    for (const own of [before, after]) {
      if (own?.observation) actors.send(own.cluster, { type: 'workStatusChanged', key: own.id });
    }
  };
  if (partition.divided) {
    partition.on('mailboxStatus', statusChanged).on('mailboxHealth', (name) => actors.send(name, { type: 'listed' }));
  } else {
    workStatuses.on('change', statusChanged).on('health', () => {
      for (const name of names()) actors.send(name, { type: 'listed' });
    });
  }
  // With several replicas this watch serves no member, but it tells when the CRD has gone.
  workStatuses.use();
  if (caches.followedAs('required').includes(caches.works)) return;
  // This watch of a namespace with no works only tells when their CRD has gone.
  const source = { client: services.its, type: WORKS, namespace: SYSTEM_NAMESPACE, slim: byName<object> };
  caches.follow(new Cache(source), 'private');
}
