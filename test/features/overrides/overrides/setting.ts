import { afterEach, expect } from 'vitest';
import { binderyOn } from '../../../cli/command.js';
import { eventually, type Json } from '../../../support/api.js';
import { WEB } from '../../../support/mailbox-history.js';
import type { Match } from '../../../support/proxy.js';
import { POLICIES, useScene } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';
import { copiesOf, reportApplied } from '../../../support/works.js';

export const { hub, member } = useClusters({ hub: {}, member: {} });
export const scene = useScene(hub);

export const OVERRIDES = '/apis/bindery.dev/v1alpha1/overrides';
export const NAMES = 'bindery.dev/overrides';
export const ofOverrides: Match = ({ path }) => path.startsWith(OVERRIDES);

afterEach(() => hub.api.raw('DELETE', OVERRIDES));

/** A rule that sets `data.site` of ConfigMaps, which is "hub" on the hub. */
export const site = (value: string, more: Json = {}) => ({ merge: { data: { site: value } }, ...more });
export const inZone = (zone: string) => ({ clusterSelectors: [{ matchLabels: { zone } }] });
export const named = (...objectNames: string[]) => ({ objects: [{ resources: ['configmaps'], objectNames }] });

export const override = (name: string, ...rules: Json[]) =>
  hub.api.create(OVERRIDES, {
    apiVersion: 'bindery.dev/v1alpha1',
    kind: 'Override',
    metadata: { name },
    spec: { rules },
  });
export const setRules = (name: string, ...rules: Json[]) => hub.api.patch(`${OVERRIDES}/${name}`, { spec: { rules } });
export const configMap = (name: string, labels: Json = WEB) =>
  scene.configMap(name, labels, { value: '1', site: 'hub' });
export const edit = (name: string, value: string) => hub.api.patch(scene.path('configmaps', name), { data: { value } });
export const policy = (name: string, annotations: Json = {}, labels: Json = WEB) =>
  scene.policy(name, [scene.clause(labels)], {}, { annotations });
export const annotate = (name: string, annotations: Json) =>
  hub.api.patch(`${POLICIES}/${name}`, { metadata: { annotations } });

/** Each copy as "value site". */
export const textsIn = (works: Json[], cluster: string, name: string) =>
  copiesOf(works, cluster, name).map(({ data }) => `${data.value} ${data.site}`);
export const expectCopies = (cluster: string, name: string, ...texts: string[]) =>
  eventually(async () => expect(textsIn(await scene.works(), cluster, name)).toEqual(texts));
/** Every text that the works have had, in order of its first coming. */
export const everIn = (moments: Json[][], cluster: string, name: string) => [
  ...new Set(moments.flatMap((works) => textsIn(works, cluster, name))),
];

export const expectStatus = (name: string, status: Json) =>
  eventually(async () => expect((await hub.api.get(`${OVERRIDES}/${name}`)).status).toMatchObject(status));
export const expectEvent = (name: string, reason: string) =>
  eventually(async () =>
    expect(await hub.api.list('/api/v1/events')).toContainEqual(
      expect.objectContaining({ reason, involvedObject: expect.objectContaining({ name }) }),
    ),
  );

/** Reports every work as applied, and gives what `bindery wait` then says at once. */
export async function check(name: string) {
  for (const work of await scene.works()) await reportApplied(scene, work);
  return binderyOn(scene, ['wait', name, '--timeout=0']).ended;
}

export async function startBehindProxy(options: Json = {}) {
  const proxy = await scene.proxy();
  return { proxy, controller: await scene.start({ wds: proxy.kubeconfig, ...options }) };
}
