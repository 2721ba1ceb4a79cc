import { describe, expect, test } from 'vitest';
import { eventually, until } from '../../../support/api.js';
import { about, editThrough, expectWeb, stageWeb, WEB, writesOf, writeTo } from '../../../support/mailbox-history.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { NAMESPACES, POLICIES } from '../../../support/scene.js';
import {
  deliverAndStop,
  expectHeld,
  expectNoStoredHold,
  hub,
  KUBE_SYSTEM,
  lose,
  member,
  names,
  notesOf,
  release,
  restore,
  scene,
  storedHold,
  untilHolding,
} from './setting.js';

const LOST = names('lost', 60);

describe('the automatic hold', () => {
  test('outlives a restart after half a repair, silently, and ends when all is selected again', async () => {
    await deliverAndStop(['a', ...LOST]);
    await lose(LOST);
    const first = await scene.start();
    await expectHeld('60 objects');
    await first.stop();
    await restore(LOST.slice(0, 35));
    const proxy = await scene.proxy();
    await untilHolding(await scene.start({ wds: proxy.kubeconfig }));
    await editThrough(scene, 'a');
    await scene.expectMailbox('east', ['a', ...LOST]);
    expect(writesOf(proxy)).not.toContain(`PATCH ${KUBE_SYSTEM}`);

    await restore(LOST.slice(35));
    await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'False' });
    await expectNoStoredHold();
  });

  test('is not ended by a replica whose watch is late, nor by taking its record off', async () => {
    await stageWeb(scene, ['a', ...LOST]);
    const proxy = await scene.proxy();
    const late = await scene.start({ wds: proxy.kubeconfig });
    await expectWeb(scene, ['a', ...LOST]);
    proxy.pauseWatches(about('configmaps'));
    await lose(LOST);
    const second = await scene.start();
    await untilHolding(late);
    await until(() => proxy.requests.some(({ path, status }) => path.includes('/lost-') && status === 404));
    await second.stop();
    const record = await storedHold();
    expect(writesOf(proxy)).not.toContain(`PATCH ${KUBE_SYSTEM}`);

    await late.stop();
    await untilHolding(await scene.start());
    await editThrough(scene, 'a');
    await hub.api.patch(KUBE_SYSTEM, { metadata: { annotations: { 'bindery.dev/held-removals': null } } });
    await eventually(async () => expect(await storedHold()).toEqual(record));
    await scene.expectMailbox('east', ['a', ...LOST]);
  });

  test('is not ended when a second restore brings back an older record and half of the objects', async () => {
    await deliverAndStop(['a', ...LOST]);
    await lose(LOST);
    await scene.start();
    const token = await expectHeld('60 objects');
    await restore(LOST.slice(0, 35));
    const older = JSON.stringify({ holds: [], freed: [], spent: ['earlier'] });
    await hub.api.patch(KUBE_SYSTEM, { metadata: { annotations: { 'bindery.dev/held-removals': older } } });
    await eventually(async () => expect(await storedHold()).toContain(token));
    await scene.expectMailbox('east', ['a', ...LOST]);
  });

  test('is not ended by a process with another --wds-name, which sees none of the held works', async () => {
    await deliverAndStop(['a', ...LOST]);
    await lose(LOST);
    const first = await scene.start();
    await expectHeld('60 objects');
    await first.stop();
    const record = await storedHold();
    const other = await scene.start({ wdsName: 'mistyped' });
    await until(async () => (await scene.manifests('east')).length > LOST.length + 1);
    await untilHolding(other);
    expect(await storedHold()).toEqual(record);
  });

  test('keeps a released Namespace in a pull mailbox while objects in it are still held', async () => {
    const later = names('later', 5);
    const label = (labels: object | null) =>
      hub.api.patch(`${NAMESPACES}/${scene.namespace}`, { metadata: { labels } });
    await scene.cluster('east');
    await restore([...LOST, ...later]);
    await label(WEB);
    const clauses = [scene.clause(WEB), { resources: ['namespaces'], objectSelectors: [{ matchLabels: WEB }] }];
    await scene.policy('web', clauses, {}, { annotations: { 'bindery.dev/keep-data': 'false' } });
    const first = await scene.start();
    await scene.expectMailbox('east', [scene.namespace, ...LOST, ...later]);
    await first.stop();
    await lose(LOST);
    await label(null);
    const second = await scene.start();
    const token = await expectHeld('61 objects');
    await second.stop();
    await lose(later);
    await scene.start();
    await expectHeld('66 objects');

    await release(token);
    await scene.expectMailbox('east', [scene.namespace, ...later]);
    await release(await expectHeld(' 5 objects'));
    await scene.expectMailbox('east', []);
  });

  test('binds a replica whose watch has not shown it', async () => {
    await stageWeb(scene, ['a', ...LOST]);
    const proxy = await scene.proxy();
    const late = await scene.start({ wds: proxy.kubeconfig });
    await expectWeb(scene, ['a', ...LOST]);
    proxy.pauseWatches(({ path }) => path === '/api/v1/namespaces');
    const deletions = proxy.pauseWatches(about('configmaps'));
    await lose(LOST);
    const second = await scene.start();
    await untilHolding(second);
    await second.stop();
    deletions.remove();
    await untilHolding(late);
    await editThrough(scene, 'a');
    await scene.expectMailbox('east', ['a', ...LOST]);
  });

  test.each(['start', 'relist'])('waits for a type that is slow at a %s, and then counts both types', async (when) => {
    const [maps, accounts] = [names('map', 30), names('account', 30)];
    const account = (name: string) =>
      hub.api.create(scene.path('serviceaccounts'), { metadata: { name, labels: WEB } });
    await Promise.all(accounts.map(account));
    await stageWeb(scene, ['a', ...maps]);
    const downsync = [scene.clause(WEB, { resources: ['configmaps', 'serviceaccounts'] })];
    await hub.api.patch(`${POLICIES}/web`, { spec: { downsync } });
    const proxy = await scene.proxy();
    let controller = await scene.start({ wds: proxy.kubeconfig });
    await expectWeb(scene, ['a', ...maps, ...accounts]);
    if (when === 'start') await controller.stop();
    else proxy.pauseWatches(({ path }) => /(configmaps|serviceaccounts)$/.test(path), { onlyOpen: true });
    await lose(maps);
    await hub.api.delete(scene.path('serviceaccounts'));
    const slow = proxy.hold(about('serviceaccounts'));
    if (when === 'start') controller = await scene.start({ wds: proxy.kubeconfig });
    else for (const type of ['serviceaccounts', 'configmaps']) proxy.expireWatches(about(type));
    await eventually(() => expect(notesOf(controller)).toContain('30 more cannot be judged'));
    slow.remove();
    await expectHeld('60 objects');
    await scene.expectMailbox('east', ['a', ...maps, ...accounts]);
  });

  test('gives up only the set that a token named, on a direct member too', async () => {
    const later = names('later', 5);
    await addMember(scene, 'east', member);
    await restore(['a', ...LOST, ...later]);
    await scene.policy('web', [scene.clause(WEB)]);
    const first = await scene.start();
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
    await first.stop();
    await lose(LOST);
    const proxy = await scene.proxy();
    const second = await scene.start({ wds: proxy.kubeconfig });
    const token = await expectHeld('60 objects');
    proxy.pauseWatches(about('configmaps'), { onlyOpen: true });
    await lose(later);
    proxy.expireWatches(about('configmaps'));
    await expectHeld('65 objects');

    await release(token);
    await scene.expectMailbox('east', ['a', ...later]);
    for (const name of LOST) await expectGoneFrom(member, scene.path('configmaps', name));
    await second.stop();
    await scene.start();
    await editThrough(scene, 'a');
    for (const name of later) await expectOn(member, scene.path('configmaps', name));
    await release(await expectHeld(' 5 objects'));
    for (const name of later) await expectGoneFrom(member, scene.path('configmaps', name));
    await expectNoStoredHold();
  });

  test('that cannot be stored outlives a restart all the same, says so, and can be released', async () => {
    await deliverAndStop(['a', ...LOST]);
    await lose(LOST);
    const proxy = await scene.proxy();
    proxy.answer(writeTo('kube-system'), 403);
    const first = await scene.start({ wds: proxy.kubeconfig });
    await expectHeld('"patch" on Namespace kube-system');
    await first.stop();
    await restore(LOST.slice(0, 35));
    await scene.start({ wds: proxy.kubeconfig });
    const token = await expectHeld('25 objects');
    await editThrough(scene, 'a');
    await scene.expectMailbox('east', ['a', ...LOST]);
    await release(token);
    await expectWeb(scene, ['a', ...LOST.slice(0, 35)]);
  });

  test('of the binding controller is obeyed, and not ended, by controllers that run apart from it', async () => {
    await deliverAndStop(['a', ...LOST]);
    await lose(LOST);
    const resolver = await scene.start({ controllers: ['binding'] });
    await expectHeld('60 objects');
    await resolver.stop();
    await untilHolding(await scene.start({ controllers: ['member'] }));
    await untilHolding(await scene.start({ controllers: ['transport'] }));
    await editThrough(scene, 'a');
    expect(await storedHold()).toBeDefined();
  });
});
