import { MEMBER_FINALIZER } from '../src/api/marks.js';
import { SYSTEM_NAMESPACE, WORKS } from '../src/api/well-known.js';
import { byName, Cache } from '../src/cache/cache.js';
import { MemberController, type MemberMessage } from '../src/controllers/member/controller.js';
import { modeOf } from '../src/model/cluster-record.js';
import type { ActorManager } from './manager.js';

/** Adds an actor for each direct member. It watches its own mailbox, and is told of its cluster and WorkStatuses. */
export function addMemberActors(manager: ActorManager): void {
  const { caches, services } = manager;
  const { clusters, workStatuses } = caches;
  const names = (): string[] => [...clusters.items.values()].map(({ name }) => name);
  const actors = manager.addActors<MemberMessage>({
    kind: 'member',
    names,
    exists: (name) => {
      const cluster = caches.cluster(name);
      if (typeof cluster === 'string') return false;
      return modeOf(cluster) !== 'departing' || (cluster.finalizers?.includes(MEMBER_FINALIZER) ?? false);
    },
    create: (context, send) =>
      new MemberController({ ...services, ...context, memberGates: manager.memberGates }, send),
  });
  clusters.on('change', ({ before, after }) => actors.sync((after ?? before)?.name ?? '', { type: 'clusterChanged' }));
  workStatuses.use();
  workStatuses.on('change', ({ before, after }) => {
    for (const own of [before, after]) {
      if (own?.observation) actors.send(own.cluster, { type: 'workStatusChanged', key: own.id });
    }
  });
  workStatuses.on('health', () => {
    for (const name of names()) actors.send(name, { type: 'listed' });
  });
  if (caches.followedAs('required').includes(caches.works)) return;
  // This watch of a namespace with no works only tells when their CRD has gone.
  const source = { client: services.its, type: WORKS, namespace: SYSTEM_NAMESPACE, slim: byName<object> };
  caches.follow(new Cache(source), 'private');
}
