import { describe, expect, test } from 'vitest';
import { until } from '../../../support/api.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { NAMESPACES, POLICIES, Scene } from '../../../support/scene.js';
import { configMap, deliver, east, hub, inGroup, meta, mine, podSpec, ready, scene, WEB, west } from './setting.js';

const jobs = () => inGroup('batch/v1', 'jobs');
const job = (name: string) => ({
  metadata: meta(name),
  spec: { template: { spec: { ...podSpec, restartPolicy: 'Never' } } },
});

/** The spare server becomes the WDS, and the ITS too if that is lost as well. Every object has a new UID there. */
async function withNewHub(its: typeof hub, run: (next: Scene) => Promise<void>) {
  const next = new Scene(west, its);
  next.namespace = scene.namespace;
  const installer = await next.create();
  await installer.ensureCrds();
  await installer.stop();
  await west.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
  try {
    await run(next);
  } finally {
    await next.close();
  }
}

describe('a new hub that adopts', () => {
  test('reruns no Job, whether it is still there or has gone, until one is created anew on it', async () => {
    for (const name of ['present', 'finished']) await scene.api.create(jobs(), job(name));
    const { controller } = await deliver(['jobs']);
    await ready();
    const uidOf = async (name: string) => (await east.api.find(`${jobs()}/${name}`))?.metadata.uid;
    const uid = await uidOf('present');
    await east.api.delete(`${jobs()}/finished`, { propagationPolicy: 'Background' });
    await controller.stop();

    await withNewHub(hub, async (next) => {
      for (const name of ['present', 'finished']) await west.api.create(jobs(), job(name));
      await next.policy('web', [{ resources: ['jobs'], objectSelectors: [{ matchLabels: mine() }] }]);
      for (const options of [{ adopt: true, holdRemovals: true }, {}]) {
        const successor = await next.start(options);
        const labels = { round: String('adopt' in options) };
        await west.api.patch(`${jobs()}/present`, { metadata: { labels } });
        await expectOn(east, `${jobs()}/present`, { metadata: { labels } });
        await next.expectCondition('web', { type: 'Ready', status: 'True' });
        expect([await uidOf('present'), await uidOf('finished')]).toEqual([uid, undefined]);
        await successor.stop();
      }
      await west.api.delete(`${jobs()}/present`, { propagationPolicy: 'Background' });
      await west.api.create(jobs(), job('present'));
      await next.start({ adopt: true });
      await until(async () => ![uid, undefined].includes(await uidOf('present')));
    });
  });

  test('may delete what the old hub created, and nothing that it only adopted', async () => {
    await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
    await east.api.create(scene.path('configmaps'), { metadata: { name: 'found' } });
    const clauses = (of: Scene) => [of.clause(WEB), of.clause({ once: 'yes' }, { createOnly: true })];
    const fill = async (of: Scene) => {
      await addMember(of, 'east', east);
      for (const name of ['created', 'found']) await of.configMap(name, WEB);
      await of.configMap('seeded', { once: 'yes' });
      await of.policy('web', clauses(of));
    };
    await fill(scene);
    const controller = await scene.start();
    await ready();
    await controller.stop();

    await withNewHub(west, async (next) => {
      await fill(next);
      await next.start({ adopt: true });
      await next.expectCondition('web', { type: 'Ready', status: 'True' });
      await west.api.delete(`${POLICIES}/web`);
      await expectGoneFrom(west, `${POLICIES}/web`);
      for (const name of ['created', 'seeded']) await expectGoneFrom(east, configMap(name));
      await expectOn(east, configMap('found'));
    });
  });
});
