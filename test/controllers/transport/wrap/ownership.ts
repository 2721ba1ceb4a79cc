import { describe, expect, test } from 'vitest';
import { until } from '../../../support/api.js';
import { BINDINGS, manifestsOf, NAMESPACES, POLICIES } from '../../../support/scene.js';
import {
  AGENT_FINALIZER,
  BINDING_LABEL,
  createWork,
  expectNeverAbsent,
  expectValue,
  recordWorks,
  reportApplied,
  WDS_LABEL,
} from '../../../support/works.js';
import { deliver, filler, manifest, scene, setData } from './setting.js';

describe('whose works', () => {
  test.each([
    ['waits on its finalizer', false],
    ['is gone with its Binding', true],
  ])('a restart removes the works of a policy that %s', async (_state, forced) => {
    const { controller } = await deliver(['a']);
    await scene.expectSynced('web');
    await controller.stop();
    for (const path of forced ? [POLICIES, BINDINGS] : [POLICIES]) {
      if (forced) await scene.api.patch(`${path}/web`, { metadata: { finalizers: null } });
      await scene.api.delete(`${path}/web`);
    }
    await scene.start();
    await scene.expectMailbox('east', []);
    await until(async () => (await scene.api.list(POLICIES)).length + (await scene.api.list(BINDINGS)).length === 0);
  });

  test("works of another WDS name or hub, without labels, or that take a name are not Bindery's", async () => {
    const ours = { [BINDING_LABEL]: 'web', [WDS_LABEL]: 'wds1' };
    const others = [];
    for (const metadata of [
      { name: 'web-wds1-0' },
      { name: 'web-wds1-1', labels: { ...ours, [WDS_LABEL]: 'wds2' } },
      { name: 'web-wds1-2', labels: ours, annotations: { 'bindery.dev/hub': 'another' } },
      { name: 'web-wds1-3', labels: { [WDS_LABEL]: 'wds1' } },
    ]) {
      others.push(await createWork(scene, 'east', metadata, [manifest('theirs')]));
    }
    await Promise.all([scene.cluster('east'), scene.configMap('a'), scene.policy('web', [scene.clause()])]);
    await scene.start();
    await expectValue(scene, 'east', 'a', '1');
    await scene.api.delete(`${POLICIES}/web`);
    await until(async () => (await scene.api.list(POLICIES)).length === 0);
    expect(await scene.works()).toEqual(others);
  });

  test("KubeStellar's works are taken over, and no object is absent meanwhile", async () => {
    const names = Array.from({ length: 40 }, (_, index) => `object-${index}`);
    await Promise.all(names.map((name) => scene.configMap(name, {}, filler(5000))));
    const labels = { [BINDING_LABEL]: 'web', [WDS_LABEL]: 'wds1' };
    const theirs = [...names, 'deleted'].map((name) => manifest(name, filler(4000)));
    await createWork(scene, 'east', { name: 'web-wds1-0', labels }, theirs);
    await Promise.all([scene.cluster('east'), scene.policy('web', [scene.clause()])]);
    const history = await recordWorks(scene);
    await scene.start({ maxSizeWrapped: 190_000 });

    await scene.expectSynced('web');
    const written = await scene.expectMailbox('east', names);
    expect(new Set(written.flatMap(manifestsOf).map(({ data }) => data.value.length))).toEqual(new Set([5000]));
    expect(written.length).toBeGreaterThan(1);
    const { uid } = (await scene.api.get(`${NAMESPACES}/kube-system`)).metadata;
    for (const work of written) expect(work.metadata.annotations['bindery.dev/hub']).toBe(uid);
    expectNeverAbsent(await history(), 'east', names);
  });

  test('a Namespace that only KubeStellar selected leaves its work once the agent has agreed to keep it', async () => {
    await Promise.all([scene.cluster('east'), scene.configMap('a'), scene.policy('web', [scene.clause()])]);
    const labels = { [BINDING_LABEL]: 'web', [WDS_LABEL]: 'wds1' };
    const theirs = [manifest('a'), manifest('b'), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'data' } }];
    await createWork(scene, 'east', { name: 'web-wds1-0', labels, finalizers: [AGENT_FINALIZER] }, theirs);
    await scene.start();

    await scene.expectMailbox('east', ['a', 'data']);
    await setData('a', { value: '2' });
    await expectValue(scene, 'east', 'a', '2');
    const [work] = await scene.expectMailbox('east', ['a', 'data']);
    expect(work.spec.deleteOption.selectivelyOrphans.orphaningRules).toMatchObject([{ name: 'data' }]);
    await reportApplied(scene, work);
    await scene.expectMailbox('east', ['a']);
  });
});
