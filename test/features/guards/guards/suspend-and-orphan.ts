import { describe, expect, test } from 'vitest';
import { eventually, type Json } from '../../../support/api.js';
import { stageWeb, WEB } from '../../../support/mailbox-history.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { BINDINGS, POLICIES, workPath } from '../../../support/scene.js';
import { AGENT_FINALIZER, reportApplied } from '../../../support/works.js';
import { annotate, bindery, deliver, HELD, hub, member, POLICY, remove, scene } from './setting.js';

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
