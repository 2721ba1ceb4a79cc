import { isDeepStrictEqual } from 'node:util';
import { typeKey } from '../src/api/identity.js';
import { keyOfChange } from '../src/cache/cache.js';
import { PolicyController } from '../src/controllers/policy/controller.js';
import { isPolicyChange, mergePolicyMessages, type PolicyMessage } from '../src/controllers/policy/messages.js';
import { TransportController } from '../src/controllers/transport/controller.js';
import { mergeTransportMessages, type TransportMessage } from '../src/controllers/transport/messages.js';
import type { ShardContext, ShardedActors, ShardLease } from '../src/runtime/behaviour.js';
import type { ActorManager } from './manager.js';
import { routeRenderInputs } from './transport.js';

/**
 * Adds the policy and transport actors, and turns changes in the caches into their messages. A name has both for as
 * long as it has a policy, a Binding or a work. They share a replica, so a decision need not wait for the Binding.
 */
export function addPolicyActors(manager: ActorManager): void {
  const { caches, services } = manager;
  const { policies, bindings, works, policyIndex, delivers } = caches;
  const isOn = delivers || caches.desiredSource.writesBindings;
  const isWritten = (name: string): boolean =>
    bindings.items.has(name) || (delivers && works.clustersOf(name).size > 0);
  const names = (): Set<string> => new Set([...policyIndex.names(), ...works.bindings()]);
  const exists = (name: string): boolean => isOn && (policies.items.has(name) || isWritten(name));

  const startsWhen = (name: string): 'now' | 'inTurn' | 'later' => {
    if (!caches.partition.divided || caches.partition.hasJustChanged(name)) return 'now';
    return delivers && works.awaits(name) ? 'later' : 'inTurn';
  };

  /** A lease says since when this replica has been the only writer. That is untrue of an actor that started late. */
  const leaseFor = ({ name, lease, cause }: ShardContext): ShardLease => {
    if (cause === 'shard' || (cause === 'name' && !isWritten(name))) return lease;
    const since = performance.now();
    caches.catchUp();
    return {
      get epoch() {
        return lease.epoch;
      },
      since,
      meet: (epoch) => lease.meet(epoch),
    };
  };

  const policyActors: ShardedActors<PolicyMessage> = manager.addActors<PolicyMessage>({
    kind: 'policy',
    names,
    exists,
    startsWhen,
    merge: mergePolicyMessages,
    isChange: isPolicyChange,
    create: (context) =>
      new PolicyController({
        ...services,
        ...context,
        lease: leaseFor(context),
        policyGates: manager.policyGates,
        conditionSources: manager.conditionSources,
        onDecision: (decision) => transportActors?.send(context.name, { type: 'decided', decision }),
      }),
  });
  const transportActors = delivers
    ? manager.addActors<TransportMessage>({
        kind: 'transport',
        shardedWith: 'policy',
        names,
        exists,
        startsWhen,
        merge: mergeTransportMessages,
        isChange: ({ type }) => type !== 'bindingReplaced',
        create: (context) => {
          const { name } = context;
          policyActors.send(name, { type: 'transportStarted' });
          return new TransportController({
            ...services,
            ...context,
            lease: leaseFor(context),
            onReport: (report) => policyActors.send(name, { type: 'transportReported', report }),
          });
        },
      })
    : undefined;
  const sync = (name: string): void => {
    policyActors.sync(name);
    transportActors?.sync(name);
  };
  const statusInputChanged = (name: string): void => policyActors.send(name, { type: 'statusInputChanged' });

  manager.onSelection((name, message) => policyActors.send(name, message));
  policies.on('change', (change) => {
    const same = isDeepStrictEqual(change.before?.metadata.annotations, change.after?.metadata.annotations);
    sync(keyOfChange(change));
    policyActors.send(keyOfChange(change), { type: same ? 'statusInputChanged' : 'annotationsChanged' });
  });
  bindings.on('change', (change) => {
    const [name, before, after] = [keyOfChange(change), change.before?.metadata, change.after?.metadata];
    policyActors.send(name, { type: 'bindingChanged', before, after });
    if (before?.uid !== after?.uid) transportActors?.send(name, { type: 'bindingReplaced' });
    sync(name);
  });
  works.on('change', (change) => {
    const { before, after } = change;
    for (const name of new Set([before?.binding, after?.binding])) {
      if (name === undefined) continue;
      transportActors?.send(name, { type: 'workChanged', key: keyOfChange(change), before, after });
      if ([before, after].some((work) => work && !works.isOurs(work))) statusInputChanged(name);
      sync(name);
    }
  });
  caches.on('cluster', (cluster, { before, after }) => {
    if (before?.unreachable === after?.unreachable) return;
    for (const policy of policyIndex.index.all()) {
      if (policy.matchCluster(cluster, caches) === 'yes') statusInputChanged(policy.name);
    }
  });
  caches.on('objectsHealth', ({ source }) => {
    for (const name of policyIndex.namesByType.get(typeKey(source.type))) statusInputChanged(name);
  });
  if (!transportActors) return;
  caches.on('rendering', (name, object, cluster) =>
    transportActors.send(name, { type: 'renderingChanged', key: `${object} ${cluster ?? ''}`, object, cluster }),
  );
  caches.rollouts.on('target', (name, key) => transportActors.send(name, { type: 'targetChanged', key }));
  routeRenderInputs(manager, (message) => {
    for (const name of names()) transportActors.send(name, message);
  });
}
