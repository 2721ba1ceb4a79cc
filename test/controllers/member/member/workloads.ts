import { expect } from 'vitest';
import { eventually, type Json } from '../../../support/api.js';
import { NAMESPACES, POLICIES } from '../../../support/scene.js';
import { east, inGroup, meta, passSentinel, scene, WEB } from './setting.js';

export const deployments = () => inGroup('apps/v1', 'deployments');
export const app = (more: Json = {}) => ({ name: 'app', image: 'app:1', ...more });
export const podOf = (object: Json) => object.spec.template.spec;
export const withPod = (spec: Json) => ({ spec: { template: { spec } } });
export const env = (...pairs: string[]) => pairs.map((pair) => ({ name: pair[0], value: pair.slice(2) }));

export const deployment = (name: string, pod: Json = { containers: [app()] }, spec: Json = {}) => ({
  metadata: meta(name),
  spec: { selector: { matchLabels: WEB }, template: { metadata: { labels: WEB }, spec: pod }, ...spec },
});

/** Creates an object on the member, as the tool of that field manager would. */
export async function install(collection: string, object: Json, manager = 'kubectl-client-side-apply') {
  await east.api.raw('POST', NAMESPACES, JSON.stringify({ metadata: { name: scene.namespace } }));
  return east.api.create(`${collection}?fieldManager=${manager}`, object);
}

export async function editOnMember(path: string, manager: string, ...steps: Json[]) {
  const url = `${path}?fieldManager=${manager}`;
  const reply = await east.api.raw('PATCH', url, JSON.stringify(steps), 'application/json-patch+json');
  expect(reply.status, reply.text).toBe(200);
}

/** Waits until this part of the member's object is exactly so. */
export const expectPart = (path: string, part: (object: Json) => unknown, expected: unknown) =>
  eventually(async () => expect(part(await east.api.get(path))).toEqual(expected));

export const annotatePolicy = (annotations: Json) => scene.api.patch(`${POLICIES}/web`, { metadata: { annotations } });

export const expectNotReady = (pattern: RegExp) =>
  scene.expectCondition('web', { type: 'Ready', status: 'False', message: expect.stringMatching(pattern) });

/** Nothing is written to the member while a later change goes all the way there. */
export async function expectRest(proxy: Json) {
  await passSentinel();
  const before = proxy.requests.length;
  await passSentinel();
  expect(proxy.requests.slice(before).filter(({ isWrite, url }) => isWrite && !url.includes('sentinel'))).toEqual([]);
}

/** A restart finds nothing to write. */
export async function expectSilentRestart({ proxy, controller }: Json) {
  await passSentinel();
  await controller.stop();
  const before = proxy.requests.length;
  const restarted = await scene.start();
  await passSentinel();
  expect(proxy.requests.slice(before).filter(({ isWrite, url }) => isWrite && !url.includes('sentinel'))).toEqual([]);
  return restarted;
}
