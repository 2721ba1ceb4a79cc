import { randomBytes } from 'node:crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { crdOf, CRDS } from '../../../support/crds.js';
import { expectOn } from '../../../support/members.js';
import { POLICIES, workPath } from '../../../support/scene.js';
import { all, east, expectHealth, inGroup, joinEast, record, replicas, scene, verdictIn } from './setting.js';

const BINDERY = '/apis/bindery.dev/v1alpha1';

async function widgets(...clusters: { api: typeof scene.api }[]) {
  const group = `${scene.namespace}.example.com`;
  const collection = inGroup(`${group}/v1`, 'widgets');
  for (const { api } of clusters) {
    await api.create(CRDS, crdOf(group, 'Widget'));
    await until(() => api.find(collection));
  }
  const path = `${collection}/w`;
  const widget = (spec: Json) => ({
    apiVersion: `${group}/v1`,
    kind: 'Widget',
    metadata: { name: 'w', namespace: scene.namespace },
    spec,
  });
  /** Does what its operator does, once the member's copy has this size. */
  const report = async (size: number, type: string, more: Json = {}) => {
    const { metadata } = await expectOn(east, path, { spec: { size } });
    const status = { observedGeneration: metadata.generation, conditions: [{ type, status: 'True' }], ...more };
    await east.api.patch(`${path}/status`, { status });
  };
  return { group, collection, path, widget, report };
}

describe('health follows the content', () => {
  test('a large object that two replicas deliver, through an edit, drift, deletion, an outage and a new profile', async () => {
    const { group, collection, path, widget, report } = await widgets(scene, east);
    const member = await joinEast();
    await scene.api.create(collection, widget({ size: 1, blob: randomBytes(450_000).toString('base64') }));
    const names = (await replicas.pair({ readinessProbeIntervalMs: 500 })).map((replica) => replica.name('web'));
    for (const name of names) await scene.policy(name, [{ apiGroup: group, ...all('widgets')[0] }]);
    const expectBoth = (reason: string, text?: string) =>
      Promise.all(names.map((name) => expectHealth(name, reason, text)));
    await expectBoth('NoStatus', 'kind: KindProfile');
    expect(JSON.stringify(await scene.works())).toContain('bindery.dev/parts');
    await report(1, 'Ready');
    await expectBoth('Healthy');

    await scene.api.patch(path, { spec: { size: 2 } });
    await expectBoth('Progressing', 'latest change');
    const whileBusy = await record(names[0]!);
    for (const step of [1, 2, 3]) await report(2, 'Reconciling', { step });
    expect(await whileBusy()).toEqual({ works: [], policies: [] });
    await report(2, 'Stalled');
    await expectBoth('Failed', 'Stalled');
    await report(2, 'Ready');
    await expectBoth('Healthy');

    await east.api.patch(path, { spec: { size: 9 } });
    await expectBoth('Progressing', 'latest change');
    await report(2, 'Ready');
    await expectBoth('Healthy');
    await east.api.delete(path);
    await expectBoth('NoStatus');
    await report(2, 'Ready');
    await expectBoth('Healthy');

    const duringOutage = await record(names[0]!);
    const outage = member.refuse();
    await expectBoth('Unreachable', 'Cluster east: it cannot be reached');
    outage.remove();
    await expectBoth('Healthy');
    expect((await duringOutage()).works).toEqual([]);

    const spec = { health: [{ healthy: 'obj.spec.size > 5', failed: 'obj.spec.size == 2', message: '"too small"' }] };
    const profile = {
      apiVersion: 'bindery.dev/v1alpha1',
      kind: 'KindProfile',
      metadata: { name: `widgets.${group}` },
      spec,
    };
    await scene.api.create(`${BINDERY}/kindprofiles`, profile);
    await expectBoth('Failed', 'too small');
    await scene.api.delete(`${BINDERY}/kindprofiles/widgets.${group}`);
    await expectBoth('Healthy');
  });

  test("an Envelope's object is judged, and a member whose verdicts are erased is Unknown", async () => {
    const { group, widget, report } = await widgets(east);
    await joinEast();
    const controller = await scene.start();
    const envelope = { apiVersion: 'bindery.dev/v1alpha1', kind: 'Envelope', metadata: { name: 'w' } };
    await scene.api.create(`${BINDERY}/envelopes`, {
      ...envelope,
      spec: { manifest: widget({ size: 1 }), resource: 'widgets' },
    });
    onTestFinished(async () => void (await scene.api.delete(`${BINDERY}/envelopes/w`)));
    await scene.policy('web', [{ apiGroup: group, ...all('widgets')[0] }]);
    await report(1, 'Ready');
    await expectHealth('web', 'Healthy');

    // An earlier release that serves the member writes the status back without any feedback.
    await controller.stop();
    await scene.start({ controllers: ['binding', 'transport'] });
    const [work] = await scene.works();
    const manifests = work.status.resourceStatus.manifests.map((each: Json) => ({
      ...each,
      statusFeedback: undefined,
    }));
    await scene.api.patch(`${workPath(work)}/status`, { status: { resourceStatus: { manifests } } });
    await expectHealth('web', 'NotReported', 'upgrade');
  });

  test('a policy of ConfigMaps stores no verdict, is written only when Ready changes, and is not Healthy while suspended', async () => {
    await joinEast();
    await scene.configMap('settings');
    await scene.start();
    const fromStart = await record('web');
    await scene.policy('web', all('configmaps'));
    await expectHealth('web', 'Healthy');
    await scene.api.patch(scene.path('configmaps', 'settings'), { data: { value: '2' } });
    await expectOn(east, scene.path('configmaps', 'settings'), { data: { value: '2' } });
    const { works, policies } = await fromStart();
    expect(works.map((work) => verdictIn(work, 'settings'))).toEqual(works.map(() => ({})));
    const apart = policies.flatMap(({ status }) =>
      status
        ? [
            JSON.stringify({
              ...status,
              health: 0,
              conditions: status.conditions.filter(({ type }: Json) => type !== 'Healthy'),
            }),
          ]
        : [],
    );
    expect(apart.length).toBeGreaterThan(0);
    expect(apart.filter((text, index) => text === apart[index - 1])).toEqual([]);

    await scene.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/suspend': 'true' } } });
    await eventually(async () => expect((await expectHealth('web', 'NotSynced')).status.health.unknown).toBe(1));
  });
});
