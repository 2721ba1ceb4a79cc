import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { manifestsOf, workPath } from '../../../support/scene.js';
import {
  AGENT_FINALIZER,
  BINDING_LABEL,
  createWork,
  expectValue,
  reportApplied,
  workWrites,
} from '../../../support/works.js';
import { deliver, its, manifest, scene, setData } from './setting.js';

describe('repair', () => {
  const ORPHAN_NONE = { propagationPolicy: 'SelectivelyOrphan' };
  const ORPHAN_ALL = {
    ...ORPHAN_NONE,
    selectivelyOrphans: { orphaningRules: [{ resource: 'configmaps', name: '*' }] },
  };

  test.each<[string, (work: Json) => Json]>([
    ['changed data', (work) => ({ spec: { workload: { manifests: [{ ...manifestsOf(work)[0], data: {} }] } } })],
    ['no manifests', () => ({ spec: { workload: { manifests: [] } } })],
    ['a manifest twice', (work) => ({ spec: { workload: { manifests: [0, 0].map(() => manifestsOf(work)[0]) } } })],
    ['a stranger', (work) => ({ spec: { workload: { manifests: [...manifestsOf(work), manifest('stranger')] } } })],
    ['a delete option', () => ({ spec: { deleteOption: { propagationPolicy: 'Orphan' } } })],
    ['a time to live', () => ({ spec: { deleteOption: { ...ORPHAN_NONE, ttlSecondsAfterFinished: 1 } } })],
    ['a rule to orphan everything', () => ({ spec: { deleteOption: ORPHAN_ALL } })],
    ['damaged records', () => ({ metadata: { annotations: { 'bindery.dev/objects': '{' } } })],
    ["another Binding's label", () => ({ metadata: { labels: { [BINDING_LABEL]: 'other' } } })],
  ])('a work that is given %s by hand is repaired', async (_edit, patchFor) => {
    const [work] = (await deliver(['a'])).written;
    await its.api.patch(workPath(work), patchFor(work));
    const essence = ({ spec, metadata }: Json) => [spec, metadata.labels, metadata.annotations['bindery.dev/objects']];
    await eventually(async () => expect((await scene.works()).map(essence)).toEqual([essence(work)]));
  });

  test('a work that is deleted by hand is written again', async () => {
    const [work] = (await deliver(['a'])).written;
    await its.api.delete(workPath(work));
    const [again] = await scene.expectMailbox('east', ['a']);
    expect(again.metadata.uid).not.toBe(work.metadata.uid);
  });

  test('a work that loses its labels is replaced, and left to whoever took them', async () => {
    const [work] = (await deliver(['a'])).written;
    const taken = await its.api.patch(workPath(work), { metadata: { labels: null } });
    const [same, replacement] = await scene.expectMailbox('east', ['a', 'a']);
    expect(same).toEqual(taken);
    expect(replacement.metadata.labels).toEqual(work.metadata.labels);
  });

  test("an agent's finalizer and status cause no write and are kept, and Ready follows Applied", async () => {
    const proxy = await scene.proxy(its);
    const [work] = (await deliver(['a'], { its: proxy.kubeconfig })).written;
    const expectReady = (status: string, reason: string) =>
      scene.expectCondition('web', { type: 'Ready', status, reason });
    await expectReady('False', 'NotApplied');
    proxy.requests.length = 0;
    await its.api.patch(workPath(work), { metadata: { finalizers: [AGENT_FINALIZER] } });
    await reportApplied(scene, work);
    await expectReady('True', 'Applied');
    expect(workWrites(proxy)).toEqual([]);

    await setData('a', { value: '2' });
    await expectReady('False', 'NotApplied');
    const [changed] = await scene.works();
    expect(changed.metadata.finalizers).toEqual([AGENT_FINALIZER]);
    await reportApplied(scene, changed);
    await expectReady('True', 'Applied');
    await reportApplied(scene, changed, 'False');
    await expectReady('False', 'ApplyFailed');
  });

  test('Ready follows a work that comes and goes without ever being applied', async () => {
    const proxy = await scene.proxy(its);
    const [work] = (await deliver(['a'], { its: proxy.kubeconfig })).written;
    await reportApplied(scene, work);
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
    const removal = proxy.hold(({ method }) => method === 'DELETE');
    await createWork(scene, 'east', { name: 'stray', labels: work.metadata.labels }, [manifest('stray')]);
    await scene.expectCondition('web', { type: 'Ready', status: 'False' });
    removal.remove();
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  });

  test('a terminating work is left to its agent, and replaced if its object is wanted again', async () => {
    const [work] = (await deliver(['a'])).written;
    await its.api.patch(workPath(work), { metadata: { finalizers: [AGENT_FINALIZER] } });
    await scene.api.delete(scene.path('configmaps', 'a'));
    const [going] = await until(async () => {
      const found = await scene.works();
      return found[0].metadata.deletionTimestamp && found;
    });
    await scene.configMap('a', {}, { value: '2' });
    await expectValue(scene, 'east', 'a', '2');
    expect(await its.api.get(workPath(work))).toEqual(going);

    await its.api.patch(workPath(work), { metadata: { finalizers: null } });
    await scene.expectMailbox('east', ['a']);
    await scene.expectSynced('web');
  });
});
