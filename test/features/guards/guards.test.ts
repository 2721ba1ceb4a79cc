import { spawnSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { eventually, type Json } from '../../support/api.js';
import { about, editThrough, expectWeb, stageWeb, WEB, writesOf, writeTo } from '../../support/mailbox-history.js';
import { addMember, expectGoneFrom, expectOn } from '../../support/members.js';
import { BINDINGS, CLUSTERS, POLICIES, useScene, workPath } from '../../support/scene.js';
import { useClusters } from '../../support/servers.js';
import { AGENT_FINALIZER, reportApplied } from '../../support/works.js';

const { hub, member } = useClusters({ hub: {}, member: {} });
const scene = useScene(hub);
const POLICY = `${POLICIES}/web`;
const HELD = { type: 'RemovalsHeld', status: 'True', reason: 'MaxRemovals' };

const annotate = (key: string, value: string | null) =>
  hub.api.patch(POLICY, { metadata: { annotations: { [`bindery.dev/${key}`]: value } } });
const label = (name: string, app: string) =>
  hub.api.patch(scene.path('configmaps', name), { metadata: { labels: { app } } });
const remove = (...names: string[]) => Promise.all(names.map((name) => hub.api.delete(scene.path('configmaps', name))));
const expectHeld = (removals: number) =>
  scene.expectCondition('web', { ...HELD, message: expect.stringMatching(`^${removals} removals?\\b`) });
/** What a command prints, which must exit with `code`. */
function bindery(args: string[], input = '', code = 0) {
  const command = ['dist/cli/main.js', ...args, '--kubeconfig', hub.kubeconfig];
  const { status, stdout, stderr } = spawnSync('node', command, { input, encoding: 'utf8' });
  expect(status, stderr).toBe(code);
  return stdout;
}
const approve = (...flags: string[]) => bindery(['approve', 'web', ...flags]);

async function deliver(names: string[], key: string, value: string, options = {}) {
  await stageWeb(scene, names);
  await annotate(key, value);
  const controller = await scene.start(options);
  await expectWeb(scene, names);
  return controller;
}

describe('max-removals', () => {
  test('approve marks the removals that take data', async () => {
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await hub.api.create(scene.path('persistentvolumeclaims'), { metadata: { name: 'disk', labels: WEB }, spec });
    await Promise.all([scene.cluster('east'), scene.configMap('a', WEB)]);
    const annotations = { 'bindery.dev/max-removals': '0', 'bindery.dev/keep-data': 'false' };
    const resources = ['configmaps', 'persistentvolumeclaims'];
    await scene.policy('web', [scene.clause(WEB, { resources })], {}, { annotations });
    await scene.start();
    await scene.expectMailbox('east', ['a', 'disk']);
    await hub.api.patch(POLICY, { spec: { clusterSelectors: [] } });
    await expectHeld(2);
    const { removals } = JSON.parse(approve('--dry-run', '-o', 'json'));
    expect(removals.map(({ name, takesData }: Json) => [name, takesData])).toEqual([
      ['a', undefined],
      ['disk', true],
    ]);
    expect(approve('--dry-run')).toMatch(/disk +deletes data\n/);
  });

  test('a change past the limit is held, with an Event, while additions and updates go on', async () => {
    await deliver(['a', 'b', 'c', 'kept'], 'max-removals', '2');
    await remove('a', 'b', 'c');
    const { metadata } = await expectHeld(3);
    await scene.configMap('new', WEB);
    await editThrough(scene, 'kept');
    await scene.expectMailbox('east', ['a', 'b', 'c', 'kept', 'new']);
    await scene.expectBinding('web', ['a', 'b', 'c', 'kept', 'new']);
    await eventually(async () => {
      const events = await hub.api.list(
        `/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid=${metadata.uid}`,
      );
      expect(events).toMatchObject([
        { type: 'Warning', reason: 'RemovalsHeld', message: expect.stringContaining('bindery approve web') },
      ]);
    });
  });

  test('approve shows the held set and releases it, and no later one', async () => {
    await deliver(['a', 'b', 'c', 'd', 'kept'], 'max-removals', '1');
    await Promise.all([label('a', 'no'), label('b', 'no')]);
    await expectHeld(2);
    const shown = JSON.parse(approve('--dry-run', '-o', 'json'));
    expect(shown.removals.map(({ cluster, name }: Json) => `${cluster} ${name}`)).toEqual(['east a', 'east b']);
    expect((await hub.api.get(POLICY)).metadata.annotations).not.toHaveProperty(['bindery.dev/approved-removals']);
    expect(approve()).toMatch(/east +configmaps.*\ba\n.*east +configmaps.*\bb\n/s);
    await expectWeb(scene, ['c', 'd', 'kept']);
    await Promise.all([label('a', 'web'), label('b', 'web')]);
    await expectWeb(scene, ['a', 'b', 'c', 'd', 'kept']);
    await Promise.all([label('a', 'no'), label('b', 'no')]);
    await expectHeld(2);
    await scene.expectMailbox('east', ['a', 'b', 'c', 'd', 'kept']);
  });

  test('what is deselected after an approval is not released by it', async () => {
    const controller = await deliver(['a', 'b', 'kept'], 'max-removals', '0');
    await remove('a');
    await expectHeld(1);
    await controller.stop();
    approve();
    await remove('b');
    await scene.start();
    await scene.expectMailbox('east', ['b', 'kept']);
    await scene.expectCondition('web', { ...HELD, message: expect.stringMatching(/^1 removal .*\/b stay/) });
  });

  test('a trickle is counted across a restart, which writes nothing', async () => {
    const controller = await deliver(['a', 'b', 'c', 'kept'], 'max-removals', '50%');
    await remove('a');
    await expectWeb(scene, ['b', 'c', 'kept']);
    await controller.stop();
    const second = await scene.start();
    await remove('b');
    await expectWeb(scene, ['c', 'kept']);
    await remove('c');
    await expectHeld(1);
    await second.stop();
    const proxy = await scene.proxy();
    await scene.start({ wds: proxy.kubeconfig });
    await editThrough(scene, 'kept');
    await scene.expectMailbox('east', ['c', 'kept']);
    expect(writesOf(proxy).filter((write) => /bindingpolicies|events/.test(write))).toEqual([]);
  });

  test('losing a cluster counts each object, and selecting it again ends the hold', async () => {
    await scene.cluster('east', { env: 'prod' });
    await Promise.all(['a', 'b'].map((name) => scene.configMap(name, WEB)));
    const annotations = { 'bindery.dev/max-removals': '1' };
    await scene.policy(
      'web',
      [scene.clause(WEB)],
      { clusterSelectors: [{ matchLabels: { env: 'prod' } }] },
      { annotations },
    );
    await scene.start();
    await expectWeb(scene, ['a', 'b']);
    await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { env: 'prd' } } });
    await expectHeld(2);
    await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { env: 'prod' } } });
    await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'False' });
    await expectWeb(scene, ['a', 'b']);
  });

  test('deleting the policy is held too, until it is approved', async () => {
    await deliver(['a', 'b'], 'max-removals', '1');
    await hub.api.delete(POLICY);
    await expectHeld(2);
    await scene.expectMailbox('east', ['a', 'b']);
    approve();
    await expectGoneFrom(hub, POLICY);
    await scene.expectMailbox('east', []);
  });

  test('a move to another policy is no removal', async () => {
    await deliver(['a', 'kept'], 'max-removals', '0');
    await scene.policy('db', [scene.clause({ app: 'db' })]);
    await label('a', 'db');
    await scene.expectBinding('web', ['kept']);
    await scene.expectMailbox('east', ['a', 'kept']);
  });

  test('a limit that the cache has not heard of yet still holds', async () => {
    await stageWeb(scene, ['a', 'kept']);
    const proxy = await scene.proxy();
    await scene.start({ wds: proxy.kubeconfig });
    await expectWeb(scene, ['a', 'kept']);
    const frozen = proxy.pauseWatches(about('bindingpolicies'));
    // A write that conflicts would tell the cache.
    const refused = proxy.answer(writeTo('bindingpolicies'), 500);
    await annotate('max-removals', '0');
    await remove('a');
    await eventually(() => {
      const reads = proxy.requests.filter(({ isWrite, path }) => !isWrite && path.endsWith('/bindingpolicies/web'));
      expect(reads.length).toBeGreaterThan(8);
    });
    frozen.remove();
    refused.remove();
    await expectHeld(1);
    await scene.expectMailbox('east', ['a', 'kept']);
  });

  test('binding and transport in two processes keep one count', async () => {
    await scene.start({ controllers: ['transport'] });
    await deliver(['a', 'b', 'c', 'kept'], 'max-removals', '2', { controllers: ['binding'] });
    await remove('a', 'b');
    await expectWeb(scene, ['c', 'kept']);
    await remove('c');
    await expectHeld(1);
    approve();
    await expectWeb(scene, ['kept']);
  });

  test('a percentage holds a change of selector, although as many objects arrive as leave', async () => {
    await Promise.all(['x', 'y'].map((name) => scene.configMap(name, { app: 'db' })));
    await deliver(['a', 'b'], 'max-removals', '50%');
    await eventually(async () =>
      expect((await hub.api.get(POLICY)).metadata.annotations['bindery.dev/removals']).toBe('{"base":2}'),
    );
    await hub.api.patch(POLICY, { spec: { downsync: [scene.clause({ app: 'db' })] } });
    await scene.expectMailbox('east', ['a', 'b', 'x', 'y']);
    await expectHeld(2);
  });

  test('with another transport the Binding itself keeps what is held', async () => {
    await stageWeb(scene, ['a', 'b', 'kept']);
    await annotate('max-removals', '1');
    await scene.start({ controllers: ['binding'] });
    await scene.expectBinding('web', ['a', 'b', 'kept']);
    await remove('a', 'b');
    await expectHeld(2);
    await scene.expectBinding('web', ['a', 'b', 'kept']);
    approve();
    await scene.expectBinding('web', ['kept']);
  });
});

async function deliverDirectly(names: string[]) {
  await addMember(scene, 'east', member);
  await Promise.all(names.map((name) => scene.configMap(name, WEB)));
  await scene.policy('web', [scene.clause(WEB)]);
  const controller = await scene.start();
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  return controller;
}

describe('suspend', () => {
  test('nothing changes on the member, drift is repaired to the frozen version, and resuming catches up', async () => {
    const controller = await deliverDirectly(['a', 'b']);
    await annotate('suspend', 'true');
    await scene.expectCondition('web', { type: 'Suspended', status: 'True' });
    await hub.api.patch(scene.path('configmaps', 'a'), { data: { value: 'new' } });
    await remove('b');
    await scene.configMap('c', WEB);
    await controller.stop();
    await scene.start();
    await member.api.patch(scene.path('configmaps', 'a'), { data: { value: 'drifted' } });
    await member.api.delete(scene.path('configmaps', 'b'));
    await expectOn(member, scene.path('configmaps', 'a'), { data: { value: '1' } });
    await expectOn(member, scene.path('configmaps', 'b'));
    await scene.expectMailbox('east', ['a', 'b']);
    await scene.expectBinding('web', ['a', 'b']);
    expect(bindery(['explain', 'cm/a', '-n', scene.namespace])).toContain('policy web is suspended');
    const { apiVersion, kind, spec } = await hub.api.get(POLICY);
    const resumed = {
      apiVersion,
      kind,
      metadata: { name: 'web', annotations: { 'bindery.dev/suspend': 'false' } },
      spec,
    };
    const { changes } = JSON.parse(bindery(['plan', '-f', '-', '-o', 'json'], JSON.stringify(resumed), 1));
    expect(changes.map(({ action, name }: Json) => `${action} ${name}`).sort()).toEqual([
      'add c',
      'remove b',
      'update a',
    ]);

    await annotate('suspend', null);
    await expectOn(member, scene.path('configmaps', 'a'), { data: { value: 'new' } });
    await expectGoneFrom(member, scene.path('configmaps', 'b'));
    const { status } = await scene.expectCondition('web', { type: 'Ready', status: 'True' });
    expect(status.conditions.map(({ type }: Json) => type)).not.toContain('Suspended');
  });

  test('deleting it with --cascade=orphan does not thaw its Binding', async () => {
    await deliver(['a'], 'suspend', 'false');
    await annotate('suspend', 'true');
    await scene.expectCondition('web', { type: 'Suspended' });
    await hub.api.patch(scene.path('configmaps', 'a'), { data: { value: 'new' } });
    // As the garbage collector does.
    await hub.api.delete(POLICY);
    await hub.api.patch(`${BINDINGS}/web`, { metadata: { ownerReferences: null } });
    await scene.configMap('sentinel', { app: 'db' });
    await scene.policy('db', [scene.clause({ app: 'db' })]);
    await scene.expectSynced('db');
    await scene.expectCondition('web', { type: 'Suspended' });
    expect((await scene.manifests('east')).map(({ data }) => data.value)).toEqual(['1', '1']);
  });

  test('its deletion waits until it is resumed', async () => {
    await deliver(['a'], 'suspend', 'false');
    await annotate('suspend', 'true');
    await hub.api.delete(POLICY);
    await scene.expectCondition('web', { type: 'Synced', reason: 'ReconcilePaused' });
    await scene.expectMailbox('east', ['a']);
    await annotate('suspend', 'false');
    await expectGoneFrom(hub, POLICY);
    await scene.expectMailbox('east', []);
  });
});

describe('on-delete: orphan', () => {
  test('the policy and its works go, and the objects stay; deselecting still removes', async () => {
    await deliverDirectly(['a', 'b']);
    const { metadata } = await member.api.get(scene.path('configmaps', 'a'));
    await annotate('on-delete', 'orphan');
    await remove('b');
    await expectGoneFrom(member, scene.path('configmaps', 'b'));
    await hub.api.delete(POLICY);
    await expectGoneFrom(hub, POLICY);
    await scene.expectMailbox('east', []);
    await expectOn(member, scene.path('configmaps', 'a'), { metadata: { uid: metadata.uid } });
  });

  test('they stay if another policy that delivers them is deleted at the same time', async () => {
    const controller = await deliverDirectly(['a']);
    await annotate('on-delete', 'orphan');
    await scene.policy('twin', [scene.clause(WEB)]);
    await scene.expectCondition('twin', { type: 'Ready', status: 'True' });
    await controller.stop();
    // Its limit keeps the twin's work until the other would long have gone.
    await hub.api.patch(`${POLICIES}/twin`, { metadata: { annotations: { 'bindery.dev/max-removals': '0' } } });
    await Promise.all([hub.api.delete(POLICY), hub.api.delete(`${POLICIES}/twin`)]);
    await scene.start();
    await scene.expectCondition('twin', HELD);
    bindery(['approve', 'twin']);
    await scene.expectMailbox('east', []);
    await expectOn(member, scene.path('configmaps', 'a'));
  });

  test('they stay even if the policy is forced away while Bindery is down', async () => {
    const controller = await deliverDirectly(['a']);
    await annotate('on-delete', 'orphan');
    await eventually(async () =>
      expect((await scene.works())[0].metadata.annotations).toHaveProperty(['bindery.dev/on-delete']),
    );
    await controller.stop();
    await hub.api.patch(POLICY, { metadata: { finalizers: null } });
    await hub.api.delete(POLICY);
    await scene.start();
    await scene.expectMailbox('east', []);
    await expectOn(member, scene.path('configmaps', 'a'));
  });

  test("a pull member's work stays until its agent has applied the rule", async () => {
    await deliver(['a'], 'on-delete', 'orphan');
    const [first] = await scene.works();
    await reportApplied(scene, await hub.api.patch(workPath(first), { metadata: { finalizers: [AGENT_FINALIZER] } }));
    await hub.api.delete(POLICY);
    await scene.expectCondition('web', { reason: 'Deleting', message: expect.stringContaining('are to stay') });
    const [work] = await scene.works();
    expect(work.metadata.deletionTimestamp).toBeUndefined();
    expect(work.spec.deleteOption.selectivelyOrphans.orphaningRules).toMatchObject([{ name: 'a' }]);
    await reportApplied(scene, work);
    await expectGoneFrom(hub, POLICY);
  });

  test('with another transport the Binding stays, as one written by hand', async () => {
    await stageWeb(scene, ['a']);
    await annotate('on-delete', 'orphan');
    await scene.start({ controllers: ['binding'] });
    await scene.expectBinding('web', ['a']);
    await hub.api.delete(POLICY);
    await expectGoneFrom(hub, POLICY);
    expect((await hub.api.get(`${BINDINGS}/web`)).metadata.ownerReferences).toBeUndefined();
  });
});
