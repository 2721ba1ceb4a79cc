import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { BINDINGS, CLUSTERS, POLICIES, workPath } from '../../../support/scene.js';
import { AGENT_FINALIZER, namesIn, reportApplied } from '../../../support/works.js';
import { scene } from './setting.js';

const KEEP_DATA = 'bindery.dev/keep-data';
const HELM_KEEP = { 'helm.sh/resource-policy': 'keep' };
const DELETES_DATA = { annotations: { [KEEP_DATA]: 'false' } };
const WEB = { app: 'web' };

const claims = (labels = WEB) => scene.clause(labels, { resources: ['persistentvolumeclaims'] });
const disk = () => scene.path('persistentvolumeclaims', 'disk');
const ruled = (work: Json): string[] =>
  (work.spec.deleteOption?.selectivelyOrphans.orphaningRules ?? []).map(({ name }: Json) => name);
const workOf = (policy: string) =>
  scene.its.api.get(workPath({ metadata: { namespace: 'east', name: `${policy}-wds1-0` } }));

function createDisk() {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  return scene.api.create(scene.path('persistentvolumeclaims'), { metadata: { name: 'disk', labels: WEB }, spec });
}

/** Delivers, and does what an agent does when it first meets the works. */
async function pull(names: string[], options = {}) {
  await scene.cluster('east');
  const controller = await scene.start(options);
  for (const work of await scene.expectMailbox('east', names)) await reportApplied(scene, work);
  return controller;
}

/** Delivers the claim by a Binding that deletes data. While Bindery is down, that is annotated anew and deleted. */
async function deleteBindingUnseen(keepData: string | null) {
  await createDisk();
  const entry = { group: '', version: 'v1', resource: 'persistentvolumeclaims', namespace: scene.namespace };
  const workload = { namespaceScope: [{ ...entry, name: 'disk', resourceVersion: '' }] };
  await scene.binding('web', { workload, destinations: [{ clusterId: 'east' }] }, DELETES_DATA);
  const controller = await pull(['disk']);
  await until(async () => (await scene.api.get(`${BINDINGS}/web`)).metadata.finalizers);
  await controller.stop();
  await scene.api.patch(`${BINDINGS}/web`, { metadata: { annotations: { [KEEP_DATA]: keepData } } });
  await scene.api.delete(`${BINDINGS}/web`);
  await scene.start();
}

/** An agent deletes an object that leaves a work, unless it has applied a version of the work with a rule for it. */
async function expectToWaitForRule(policy: string, name: string) {
  await eventually(async () => expect(ruled(await workOf(policy))).toContain(name));
  await scene.configMap(`sentinel-${name}`, { sentinel: name });
  await scene.policy(`sentinel-${name}`, [scene.clause({ sentinel: name })]);
  await scene.expectSynced(`sentinel-${name}`);
  const work = await workOf(policy);
  expect(namesIn(work)).toContain(name);
  expect(work.metadata.annotations['bindery.dev/removing']).toBeUndefined();
  await eventually(async () => {
    const present = await scene.its.api.find(workPath(work));
    if (present) await reportApplied(scene, present);
    expect(present ? namesIn(present) : []).not.toContain(name);
  });
}

describe('what a pull member keeps', () => {
  test('a claim that is deselected by the edit that takes keep-data=false off', async () => {
    await createDisk();
    await scene.policy('web', [claims()], {}, DELETES_DATA);
    await pull(['disk']);
    const edit = { metadata: { annotations: { [KEEP_DATA]: null } }, spec: { downsync: [scene.clause(WEB)] } };
    await scene.api.patch(`${POLICIES}/web`, edit);
    await expectToWaitForRule('web', 'disk');
  });

  test('a claim whose rule was written while the agent was away, over a restart', async () => {
    await createDisk();
    await scene.policy('web', [claims()], {}, DELETES_DATA);
    const controller = await pull(['disk']);
    await scene.api.patch(`${POLICIES}/web`, { metadata: { annotations: { [KEEP_DATA]: null } } });
    await until(async () => ruled(await workOf('web')).length > 0);
    await controller.stop();
    await scene.api.delete(`${POLICIES}/web`);
    await scene.start();
    await expectToWaitForRule('web', 'disk');
  });

  test('a claim that moves from a policy that deletes data to one that does not', async () => {
    await createDisk();
    await scene.policy('web', [claims()], {}, DELETES_DATA);
    await scene.policy('other', [claims({ app: 'other' })]);
    await pull(['disk']);
    await scene.api.patch(disk(), { metadata: { labels: { app: 'other' } } });
    await reportApplied(scene, await eventually(() => workOf('other')));
    await expectToWaitForRule('web', 'disk');
  });

  test('a claim that two policies let go of together, if one of them keeps data', async () => {
    await createDisk();
    await scene.policy('web', [claims()], {}, DELETES_DATA);
    await scene.policy('other', [claims()]);
    await pull(['disk', 'disk']);
    await scene.api.delete(disk());
    await expectToWaitForRule('web', 'disk');
  });

  test.each(['true', null])(
    'a claim whose Binding got keep-data=%s and was deleted while Bindery was down',
    async (value) => {
      await deleteBindingUnseen(value);
      await expectToWaitForRule('web', 'disk');
    },
  );

  test('a claim whose Binding has its keep-data changed while it is being deleted, which still ends', async () => {
    await deleteBindingUnseen('true');
    await until(async () => ruled(await workOf('web')).length > 0);
    await scene.api.patch(`${BINDINGS}/web`, { metadata: { annotations: { [KEEP_DATA]: null } } });
    await expectToWaitForRule('web', 'disk');
  });

  test("a volume whose policy has gone ahead of another controller's Binding", async () => {
    const [volumes, name] = ['/api/v1/persistentvolumes', scene.namespace];
    const spec = { accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' }, hostPath: { path: '/data' } };
    const listing = ({ metadata: { resourceVersion } }: Json) => ({
      workload: { clusterScope: [{ group: '', version: 'v1', resource: 'persistentvolumes', name, resourceVersion }] },
      destinations: [{ clusterId: 'east' }],
    });
    const volume = await scene.api.create(volumes, { metadata: { name }, spec });
    const ceded = { 'bindery.dev/ignore-fields': 'spec.capacity' };
    const { apiVersion, kind, metadata } = await scene.policy(
      'web',
      [],
      {},
      { annotations: { [KEEP_DATA]: 'true', ...ceded } },
    );
    const ownerReferences = [{ apiVersion, kind, name: 'web', uid: metadata.uid, controller: true }];
    await scene.binding('web', listing(volume), { ownerReferences });
    await (await pull([name], { controllers: ['transport'] })).stop();
    await scene.api.delete(`${POLICIES}/web`);
    const edited = await scene.api.patch(`${volumes}/${name}`, { metadata: { labels: WEB } });
    await scene.api.patch(`${BINDINGS}/web`, { spec: listing(edited) });
    await scene.start({ controllers: ['transport'] });
    await until(async () => (await scene.manifests('east'))[0].metadata.labels);
    const work = await workOf('web');
    expect({ rules: ruled(work), ...work.metadata.annotations }).toMatchObject({ rules: [name], ...ceded });
  });

  test('a claim that had its rule from the start leaves without the agent, and so does one that is to go', async () => {
    await createDisk();
    await scene.policy('web', [claims()]);
    await scene.policy('other', [claims()], { clusterSelectors: [] }, DELETES_DATA);
    await scene.cluster('east');
    await scene.start();
    const [work] = await scene.expectMailbox('east', ['disk']);
    await reportApplied(scene, work, 'False');
    await scene.api.delete(`${POLICIES}/web`);
    await scene.expectMailbox('east', []);

    await scene.api.patch(`${POLICIES}/other`, { spec: { clusterSelectors: [{}] } });
    const [owning] = await scene.expectMailbox('east', ['disk']);
    await scene.its.api.patch(workPath(owning), { metadata: { finalizers: [AGENT_FINALIZER] } });
    await scene.api.delete(`${POLICIES}/other`);
    await until(async () => (await workOf('other')).metadata.deletionTimestamp);
    expect(ruled(await workOf('other'))).toEqual([]);
  });

  test('an object that was marked while Bindery was down, of a type that nothing watches any more', async () => {
    await createDisk();
    await scene.policy('web', [claims()], {}, DELETES_DATA);
    await (await pull(['disk'])).stop();
    await scene.api.patch(disk(), { metadata: { annotations: HELM_KEEP } });
    await scene.api.delete(`${POLICIES}/web`);
    await scene.start();
    await expectToWaitForRule('web', 'disk');
  });

  test('the Namespace of a marked object, even if that has long gone from the hub', async () => {
    const metadata = { name: 'kept', labels: WEB, annotations: HELM_KEEP };
    await scene.api.create(scene.path('configmaps'), { metadata });
    await scene.policy('web', [scene.clause(WEB)]);
    await scene.policy('homes', [{ resources: ['namespaces'], objectNames: [scene.namespace] }], {}, DELETES_DATA);
    const controller = await pull(['kept', scene.namespace]);
    expect([ruled(await workOf('web')), ruled(await workOf('homes'))]).toEqual([['kept'], []]);
    await scene.api.delete(scene.path('configmaps', 'kept'));
    await scene.expectMailbox('east', [scene.namespace]);
    const { annotations } = (await scene.its.api.get(`${CLUSTERS}/east`)).metadata;
    expect(annotations).toEqual({ 'bindery.dev/kept-in': `namespaces/${scene.namespace}` });

    await controller.stop();
    await scene.api.delete(`${POLICIES}/homes`);
    await scene.start();
    await expectToWaitForRule('homes', scene.namespace);
  });
});
