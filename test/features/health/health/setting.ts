import { expect, onTestFinished } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { addMember } from '../../../support/members.js';
import { useReplicas } from '../../../support/replica-pair.js';
import { POLICIES, useScene, WORKS } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';

// The member makes real Pods, and the tests stand in for its kubelet.
export const { hub, east } = useClusters({
  hub: {},
  east: {
    controllers: [
      ...['deployment', 'replicaset', 'replicationcontroller', 'statefulset', 'daemonset', 'job'],
      ...['serviceaccount', 'ttl-after-finished', 'garbagecollector'],
    ],
  },
});
export const scene = useScene(hub);
export const replicas = useReplicas(scene);

export const LONG_AGO = '2025-01-01T00:00:00Z';
export const inGroup = (groupVersion: string, rest: string) =>
  `/apis/${groupVersion}/namespaces/${scene.namespace}/${rest}`;
export const all = (...resources: string[]) => [{ resources, namespaces: [scene.namespace] }];
export const template = (app: string, image: string, spec: Json = {}) => ({
  metadata: { labels: { app } },
  spec: { containers: [{ name: app, image }], ...spec },
});

export async function joinEast() {
  const proxy = await scene.proxy(east);
  await addMember(scene, 'east', proxy);
  return proxy;
}

export function expectHealth(policy: string, reason: string, text = '') {
  const status = { Healthy: 'True', Progressing: 'False', Failed: 'False' }[reason] ?? 'Unknown';
  return scene.expectCondition(policy, { type: 'Healthy', status, reason, message: expect.stringContaining(text) });
}

/** What a work says of one object's health. */
export function verdictIn(work: Json, name: string): Json {
  const manifest = work.status?.resourceStatus?.manifests?.find(({ resourceMeta }: Json) => resourceMeta.name === name);
  const values: Json[] = manifest?.statusFeedback?.values ?? [];
  return Object.fromEntries(values.map((each) => [each.name.replace('health.', ''), each.fieldValue.string]));
}

/** Records a policy and its works. The result gives their versions since, once a later change has reached the hub. */
export async function record(policy: string) {
  const histories = await Promise.all([WORKS, POLICIES].map((collection) => scene.api.watch(collection)));
  onTestFinished(() => histories.forEach((history) => history.stop()));
  const starts = histories.map(({ events }) => events.length);
  return async () => {
    await passSentinel();
    const [works, policies] = histories.map(({ events }, index) =>
      events.slice(starts[index]).map(({ object }) => object),
    );
    return {
      works: works!.filter(({ metadata }) => metadata.annotations['bindery.dev/binding'] === policy),
      policies: policies!.filter(({ metadata }) => metadata.name === policy),
    };
  };
}

let sentinels = 0;

/** Sends a new policy through the member's actor, and then waits out the delay of a later write of its status. */
async function passSentinel() {
  const name = `sentinel-${++sentinels}`;
  const clause = { resources: ['secrets'], namespaces: [scene.namespace], objectNames: [name] };
  await scene.policy(name, [clause]);
  await scene.expectSynced(name);
  await scene.api.create(scene.path('secrets'), { metadata: { name } });
  await until(async () => (await scene.api.get(`${POLICIES}/${name}`)).status.objects === 1);
}

/** Waits until the member has so many Pods of this image. */
export function podsOf(image: string, amount = 1): Promise<Json[]> {
  return eventually(async () => {
    const pods = await east.api.list(scene.path('pods'));
    const found = pods.filter(
      ({ metadata, spec }) => spec.containers[0].image === image && !metadata.deletionTimestamp,
    );
    expect(found).toHaveLength(amount);
    return found;
  });
}

/** Does what a kubelet does. */
export function setPod({ metadata, spec }: Json, phase: string, container: Json) {
  const [{ name, image }] = spec.containers;
  const conditions = [{ type: 'Ready', status: container.ready ? 'True' : 'False', lastTransitionTime: LONG_AGO }];
  const empty = { name, image, imageID: '', ready: false, restartCount: 0 };
  const status = { phase, conditions, containerStatuses: [{ ...empty, ...container }] };
  return east.api.patch(`${scene.path('pods', metadata.name)}/status`, { status });
}

export const RUNNING = { ready: true, state: { running: { startedAt: LONG_AGO } } };
export const CRASHING = {
  restartCount: 4,
  state: { waiting: { reason: 'CrashLoopBackOff' } },
  lastState: { terminated: { exitCode: 7 } },
};
