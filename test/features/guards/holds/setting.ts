import { afterEach, expect } from 'vitest';
import type { Controller } from '../../../../cluster/controller.js';
import { bindery as run } from '../../../cli/command.js';
import { eventually, until, type Json } from '../../../support/api.js';
import { expectWeb, stageWeb, WEB } from '../../../support/mailbox-history.js';
import { NAMESPACES, useScene } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';

export const { hub, member } = useClusters({ hub: {}, member: {} });
export const scene = useScene(hub);

export const KUBE_SYSTEM = `${NAMESPACES}/kube-system`;
export const HELD = { type: 'RemovalsHeld', status: 'True', reason: 'MassRemoval' };

afterEach(async () => {
  // A test that fails may leave a CRD deleted.
  await (await scene.create()).ensureCrds();
  await scene.close();
  const annotations = { 'bindery.dev/held-removals': null, 'bindery.dev/release-removals': null };
  await hub.api.patch(KUBE_SYSTEM, { metadata: { annotations } });
});

export const names = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}-${index}`);
export const restore = (some: string[]) => Promise.all(some.map((name) => scene.configMap(name, WEB)));
export const lose = (some: string[]) => Promise.all(some.map((name) => hub.api.delete(scene.path('configmaps', name))));

/** Policy `web` delivers these ConfigMaps to cluster `east`, and then Bindery stops. */
export async function deliverAndStop(all: string[]) {
  await stageWeb(scene, all);
  const controller = await scene.start();
  await expectWeb(scene, all);
  await controller.stop();
}

/** Waits until the policy's condition says this, and gives the token of the command in it. */
export async function expectHeld(words: string, policy = 'web'): Promise<string> {
  const { status } = await scene.expectCondition(policy, { ...HELD, message: expect.stringContaining(words) });
  const { message } = status.conditions.find(({ type }: Json) => type === HELD.type);
  return /bindery\.dev\/release-removals=(\w+)/.exec(message)![1]!;
}

export const release = (token: string) =>
  hub.api.patch(KUBE_SYSTEM, { metadata: { annotations: { 'bindery.dev/release-removals': token } } });

export const storedHold = async () =>
  (await hub.api.get(KUBE_SYSTEM)).metadata.annotations?.['bindery.dev/held-removals'];
export const expectNoStoredHold = () =>
  eventually(async () => expect(JSON.parse(await storedHold())).toMatchObject({ holds: [], freed: [] }));

export const notesOf = (controller: Controller) => controller.readiness().notes.join();
export const untilHolding = (controller: Controller) =>
  eventually(() => expect(notesOf(controller)).toContain('Removals are held'));

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

/** Resolves once it has gone, or has been installed again. */
export async function deleteCrd(name: string) {
  const { uid } = (await hub.api.get(`${CRDS}/${name}`)).metadata;
  await hub.api.delete(`${CRDS}/${name}`);
  await until(async () => (await hub.api.find(`${CRDS}/${name}`))?.metadata.uid !== uid, 30_000);
}

/** The spec of a Binding that sends one ConfigMap to `east`. */
export function bindingOf(name: string, resourceVersion = '1') {
  const entry = { group: '', version: 'v1', resource: 'configmaps', namespace: scene.namespace, name, resourceVersion };
  return { workload: { namespaceScope: [entry] }, destinations: [{ clusterId: 'east' }] };
}

/** All that a command prints. */
export async function bindery(...args: string[]) {
  const { stdout, stderr } = await run([...args, '--kubeconfig', hub.kubeconfig]).ended;
  return stdout + stderr;
}
