import { keyOfChange } from '../src/cache/cache.js';
import type { TransportMessage } from '../src/controllers/transport/messages.js';
import { isMislabelled, ShardLabeler, type LabelerMessage } from '../src/controllers/transport/shard-labeler.js';
import { TransformReporter } from '../src/controllers/transport/transform-reporter.js';
import { isDirect } from '../src/model/cluster-record.js';
import { policyShard } from '../src/model/shard.js';
import type { Work } from '../src/model/work/work.js';
import type { Changed, Send } from '../src/runtime/behaviour.js';
import type { ActorManager } from './manager.js';

/** Tells every transport actor when an object may have to be rendered or wrapped differently for some cluster. */
export function routeRenderInputs(manager: ActorManager, sendToAll: Send<TransportMessage>): void {
  const { caches } = manager;
  caches.follow(caches.works, 'required');
  caches.follow(caches.transforms, 'required');
  caches.on('cluster', (key, { before, after }) => {
    const [was, is] = [before, after].map((cluster) => cluster !== undefined && isDirect(cluster));
    if (was !== is) sendToAll({ type: 'deliveryModeChanged', key });
  });
  caches.on('properties', (key) => sendToAll({ type: 'propertiesChanged', key }));
  caches.on('transforms', (key) => sendToAll({ type: 'transformsChanged', key }));
  caches.on('profiles', () => sendToAll({ type: 'profilesChanged' }));
  addTransformActors(manager);
  addShardLabeler(manager);
}

function addShardLabeler(manager: ActorManager): void {
  const { caches, services } = manager;
  const { works, partition } = caches;
  const unconfirmed = new WeakSet<Work>();
  const send = manager.addActor<LabelerMessage>('manifestworks', {
    kind: 'labeler',
    create: (context) => new ShardLabeler({ ...services, ...context }, unconfirmed),
  });
  works.on('change', ({ after }) => after && isMislabelled(after) && send({ type: 'mislabelled', key: after.key }));
  partition.on('owned', () => send({ type: 'shardsChanged' }));
  works.keepsVanished = (work): boolean => {
    // A work that is being deleted is expected to go, and looking each one up would cost a request.
    if (!works.isOurs(work) || !partition.owns(policyShard(work.binding))) return false;
    unconfirmed.add(work);
    send({ type: 'vanished', key: work.key });
    return true;
  };
}

/** A CustomTransform's actor writes only its status. Transport actors read transforms from the cache. */
function addTransformActors(manager: ActorManager): void {
  const { caches, services } = manager;
  const { transforms } = caches;
  const actors = manager.addActors<Changed>({
    kind: 'transform',
    names: () => transforms.items.keys(),
    exists: (name) => transforms.items.has(name),
    create: (context) => new TransformReporter({ ...services, ...context }),
  });
  // Each one's status also speaks of the other transforms of its type, and of what the hub serves.
  const changed = (): void => {
    for (const name of transforms.items.keys()) actors.send(name, { type: 'changed' });
  };
  transforms.on('change', (change) => actors.sync(keyOfChange(change)));
  transforms.on('change', changed).on('health', changed);
  caches.on('catalog', changed);
}
