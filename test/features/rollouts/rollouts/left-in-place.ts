import { describe, expect, test } from 'vitest';
import { eventually } from '../../../support/api.js';
import { WEB } from '../../../support/mailbox-history.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { podTemplate } from '../../status/return-support.js';
import {
  annotate,
  CANARY,
  expectRolledOut,
  hub,
  member,
  rollout,
  scene,
  stagedPolicy,
  STATE,
  strategy,
} from './setting.js';

describe('an undo', () => {
  test('leaves what the cluster had before the release, and what a database that stays needs', async () => {
    await Promise.all([addMember(scene, 'canary', member, CANARY), strategy({ settle: '300ms' })]);
    const path = (name: string) => scene.path('configmaps', name);
    const sets = `/apis/apps/v1/namespaces/${scene.namespace}/statefulsets`;
    const completed = (after?: string) =>
      eventually(async () => {
        const { phase, stable } = await rollout();
        expect([phase, stable === after]).toEqual(['Complete', false]);
        return stable as string;
      });
    await Promise.all(['a', 'restored'].map((name) => scene.configMap(name, WEB)));
    await scene.configMap('moved', { app: 'plain' });
    await scene.policy('plain', [scene.clause({ app: 'plain' })]);
    const resources = ['configmaps', 'statefulsets'];
    await stagedPolicy([scene.clause(WEB, { resources })], { 'bindery.dev/max-removals': '0' });
    await scene.start();
    const first = await completed();
    await Promise.all(['moved', 'restored'].map((name) => expectOn(member, path(name))));
    await hub.api.delete(path('restored'));
    const second = await completed(first);
    await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'True' });

    const pod = podTemplate('db');
    const template = { ...pod, spec: { ...pod.spec, volumes: [{ name: 'conf', configMap: { name: 'settings' } }] } };
    const storage = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: storage }];
    const spec = { replicas: 0, selector: { matchLabels: { a: 'b' } }, template, volumeClaimTemplates };
    await hub.api.create(sets, { metadata: { name: 'db', labels: WEB }, spec });
    await Promise.all(['restored', 'added', 'settings'].map((name) => scene.configMap(name, WEB)));
    await hub.api.patch(path('moved'), { metadata: { labels: WEB } });
    await expectOn(member, `${sets}/db`);
    await member.api.patch(`${sets}/db/status`, { status: { observedGeneration: 1, replicas: 0 } });
    await scene.expectMailbox('canary', ['a', 'added', 'db', 'moved', 'restored', 'settings']);
    await eventually(async () => expect(await scene.works('canary')).toHaveLength(1));
    await expectRolledOut('Complete');
    await annotate({ 'bindery.dev/max-removals': null });

    await hub.api.patch(STATE, { spec: { rollout: { request: { action: 'undo', revision: second } } } });
    await scene.expectMailbox('canary', ['a']);
    await expectGoneFrom(member, path('added'));
    const left = [...['moved', 'restored', 'settings'].map(path), `${sets}/db`];
    const fateOf = (each: string) =>
      member.api.get(each).then(
        ({ metadata }) => (metadata.annotations?.['bindery.dev/applied'] ? 'delivered' : 'left'),
        () => 'deleted',
      );
    const fates = await eventually(async () => {
      const all = await Promise.all(left.map(fateOf));
      expect(all).not.toContain('delivered');
      return all;
    });
    expect(fates).toEqual(left.map(() => 'left'));
    const message = expect.stringMatching(/moved on canary.*restored on canary.*settings on canary.*db on canary/);
    await scene.expectCondition('web', { type: 'DataLeft', message });
  });
});
