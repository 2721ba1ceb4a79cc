import { expect } from 'vitest';
import { eventually, type Json } from '../../../support/api.js';
import { addMember, expectOn } from '../../../support/members.js';
import { POLICIES, useScene } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';

// The member runs no controllers, so a Deployment rolls out only when a test says so.
export const { hub, east } = useClusters({ hub: {}, east: {} });
export const scene = useScene(hub);

export const DEPENDENCIES = 'bindery.dev/dependencies';
export const deployments = (name?: string) =>
  `/apis/apps/v1/namespaces/${scene.namespace}/deployments${name ? `/${name}` : ''}`;
export const named = (...objectNames: string[]) => [
  { apiGroup: 'apps', resources: ['deployments'], namespaces: [scene.namespace], objectNames },
];

/** A volume for each of `configmaps/NAME`, `secrets/NAME` and `claims/NAME`. A final `?` makes it optional. */
export function volumes(...references: string[]): Json[] {
  return references.map((reference, index) => {
    const [, type = '', name, optional] = /^(\w+)\/(.*?)(\??)$/.exec(reference)!;
    const sources: Json = {
      configmaps: { configMap: { name, optional: Boolean(optional) } },
      secrets: { secret: { secretName: name, optional: Boolean(optional) } },
      claims: { persistentVolumeClaim: { claimName: name } },
    };
    return { name: `v${index}`, ...sources[type] };
  });
}

export function deploy(name: string, references: string[], { pod = {}, annotations = {} }: Json = {}) {
  const spec = { containers: [{ name, image: 'web:1' }], volumes: volumes(...references), ...pod };
  const template = { metadata: { labels: { app: name } }, spec };
  return scene.api.create(deployments(), {
    metadata: { name, annotations },
    spec: { replicas: 1, selector: { matchLabels: { app: name } }, template },
  });
}

export function refer(name: string, ...references: string[]) {
  return scene.api.patch(deployments(name), { spec: { template: { spec: { volumes: volumes(...references) } } } });
}

export function secret(name: string, metadata: Json = {}) {
  return scene.api.create(scene.path('secrets'), { metadata: { name, ...metadata }, stringData: { password: name } });
}

export function follow(name: string, downsync: Json[], types = 'configmaps,secrets', annotations: Json = {}) {
  return scene.policy(name, downsync, {}, { annotations: { [DEPENDENCIES]: types, ...annotations } });
}

export function annotatePolicy(name: string, annotations: Json) {
  return scene.api.patch(`${POLICIES}/${name}`, { metadata: { annotations } });
}

export async function joinEast() {
  const proxy = await scene.proxy(east);
  await addMember(scene, 'east', proxy);
  return proxy;
}

/** Does what the Deployment controller does, once the member has a version with these references. */
export async function rollOut(name: string, ...references: string[]) {
  const live = await expectOn(east, deployments(name), {
    spec: { template: { spec: { volumes: volumes(...references) } } },
  });
  const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  const conditions = [
    { type: 'Available', status: 'True' },
    { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
  ];
  const status = { observedGeneration: live.metadata.generation, ...counts, conditions };
  await east.api.patch(`${deployments(name)}/status`, { status });
}

export function expectFound(policy: string, status: string, text = '') {
  return scene.expectCondition(policy, { type: 'DependenciesFound', status, message: expect.stringContaining(text) });
}

export function expectReady(policy: string) {
  return scene.expectCondition(policy, { type: 'Ready', status: 'True' });
}

export function expectEvent(reason: string, text: string) {
  return eventually(async () =>
    expect(await scene.api.list('/api/v1/namespaces/default/events')).toContainEqual(
      expect.objectContaining({ reason, message: expect.stringContaining(text) }),
    ),
  );
}
