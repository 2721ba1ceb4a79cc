import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, type Json } from '../../../support/api.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import type { ProxiedRequest } from '../../../support/proxy.js';
import {
  all,
  CRASHING,
  east,
  expectHealth,
  inGroup,
  joinEast,
  podsOf,
  record,
  RUNNING,
  scene,
  setPod,
  template,
  verdictIn,
} from './setting.js';

const isPodList = ({ path }: ProxiedRequest) => path.endsWith('/pods');
const workload = (name: string, more: Json = {}) => ({
  metadata: { name },
  spec: { selector: { matchLabels: { app: name } }, template: template(name, `${name}:1`), ...more },
});
const isReported = ({ metadata, status }: Json) =>
  status.conditions.some((each: Json) => each.type === 'Applied' && each.observedGeneration === metadata.generation);

describe('workloads on a direct member', () => {
  test('a release is Healthy when its Pods are, one that crashes is Failed with the cause, and a fix ends that', async () => {
    const member = await joinEast();
    const web = inGroup('apps/v1', 'deployments/web');
    const release = (image: string) => scene.api.patch(web, { spec: { template: template('web', image) } });
    await scene.api.create(
      inGroup('apps/v1', 'deployments'),
      workload('web', { replicas: 3, strategy: { rollingUpdate: { maxSurge: 3 } } }),
    );
    await scene.configMap('settings');
    await scene.policy('web', all('deployments', 'configmaps'));
    const controller = await scene.start();
    await expectHealth(
      'web',
      'Progressing',
      `Cluster east: deployments.apps ${scene.namespace}/web: not all of its Pods`,
    );

    const [last, ...others] = await podsOf('web:1', 3);
    const whilePodsStart = await record('web');
    for (const pod of others) await setPod(pod, 'Running', RUNNING);
    await expectOn(east, web, { status: { availableReplicas: 2 } });
    expect(await whilePodsStart()).toEqual({ works: [], policies: [] });
    await setPod(last, 'Running', RUNNING);
    const healthy = await expectHealth('web', 'Healthy');
    expect(healthy.status.health).toEqual({ healthy: 1, progressing: 0, failed: 0, unknown: 0 });
    expect((await scene.api.get(web)).status).toEqual({});

    // The watch goes on showing the healthy copy of the first release.
    const paused = member.pauseWatches(({ path }) => path.endsWith('/deployments'));
    const duringEdit = await record('web');
    await release('web:2');
    await expectHealth('web', 'Progressing', 'not all of its Pods');
    paused.remove();
    const [bad] = await podsOf('web:2', 3);
    const { works } = await duringEdit();
    expect(works.map((work) => isReported(work) && verdictIn(work, 'web').state)).toEqual([false, 'Progressing']);

    await setPod(bad, 'Running', CRASHING);
    const cause = 'container web is in CrashLoopBackOff (exit code 7)';
    const failed = await expectHealth('web', 'Failed', cause);
    expect(failed.status).toMatchObject({ health: { failed: 1 }, rollup: { upToDate: 1, failing: 0 } });
    expect(failed.status.errors).toBeUndefined();
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });

    const acrossRestart = await record('web');
    await controller.stop();
    await setPod(bad, 'Running', { restartCount: 5, state: { running: { startedAt: new Date().toISOString() } } });
    const readsBefore = member.requests.filter(isPodList).length;
    await scene.start();
    await eventually(() => expect(member.requests.filter(isPodList).length).toBeGreaterThan(readsBefore + 1));
    expect(await acrossRestart()).toEqual({ works: [], policies: [] });

    await setPod(bad, 'Running', CRASHING);
    await release('web:3');
    await expectHealth('web', 'Progressing');
    await eventually(async () => {
      for (const pod of await east.api.list(scene.path('pods')))
        if (pod.spec.containers[0].image === 'web:3' && pod.status.phase !== 'Running')
          await setPod(pod, 'Running', RUNNING);
      expect(
        verdictIn(
          (await scene.works()).find((work) => verdictIn(work, 'web').state),
          'web',
        ).state,
      ).toBe('Healthy');
    });
    await expectHealth('web', 'Healthy');
    await eventually(async () => {
      const events = (await scene.api.list('/api/v1/namespaces/default/events')).filter(
        ({ involvedObject }) => involvedObject.uid === failed.metadata.uid,
      );
      expect(events.map(({ reason, count }) => `${reason} ${count}`).sort()).toEqual([
        'NoLongerFailed 1',
        'Unhealthy 1',
      ]);
    });

    const [running] = await podsOf('web:3', 3);
    await setPod(running, 'Running', {
      ...CRASHING,
      lastState: { terminated: { exitCode: 137, reason: 'OOMKilled' } },
    });
    await expectHealth('web', 'Failed', 'CrashLoopBackOff (OOMKilled)');
  });

  test("each kind's own Pods are read, never those of an earlier template, and the right to is optional", async () => {
    const member = await joinEast();
    await east.api.create('/api/v1/nodes', { metadata: { name: 'one' } });
    onTestFinished(async () => void (await east.api.delete('/api/v1/nodes/one')));
    await east.api.patch('/api/v1/nodes/one', { spec: { taints: null } });
    const onDelete = { updateStrategy: { type: 'OnDelete' } };
    await scene.api.create(inGroup('apps/v1', 'statefulsets'), workload('db', onDelete));
    await scene.api.create(inGroup('apps/v1', 'daemonsets'), workload('agent', onDelete));
    await scene.api.create(inGroup('apps/v1', 'replicasets'), workload('bare'));
    const job = {
      metadata: { name: 'once' },
      spec: { template: template('once', 'once:1', { restartPolicy: 'Never' }) },
    };
    await scene.api.create(inGroup('batch/v1', 'jobs'), job);
    const kinds = { db: 'statefulsets', agent: 'daemonsets', bare: 'replicasets', once: 'jobs' };
    for (const [name, resource] of Object.entries(kinds)) await scene.policy(name, all(resource));
    const controller = await scene.start();
    for (const name of Object.keys(kinds)) {
      const [pod] = await podsOf(`${name}:1`);
      await setPod(pod, 'Pending', { state: { waiting: { reason: 'ErrImagePull' } } });
    }
    for (const name of Object.keys(kinds))
      await expectHealth(name, 'Failed', `container ${name} is in ImagePullBackOff (image ${name}:1)`);

    for (const name of ['db', 'agent'] as const) {
      await scene.api.patch(inGroup('apps/v1', `${kinds[name]}/${name}`), {
        spec: { template: template(name, `${name}:2`) },
      });
      await expectHealth(name, 'Progressing', 'not all of its Pods');
    }
    const seen = member.requests.length;
    const afterEdit = await record('db');
    for (const label of ['controller-revision-hash', 'pod-template-generation'])
      await eventually(() =>
        expect(member.requests.slice(seen).filter(({ url, status }) => status && url.includes(label))).not.toEqual([]),
      );
    expect((await afterEdit()).works).toEqual([]);
    await expectHealth('agent', 'Progressing');

    await controller.stop();
    member.answer(isPodList, 403);
    await scene.start();
    await expectHealth('bare', 'Progressing', 'not all of its Pods');
  });

  test.each(['pods', 'replicationcontrollers', 'deployments'])(
    'a crash loop in %s stays Failed while its container is briefly ready, and through an edit that keeps its Pods',
    async (resource) => {
      await joinEast();
      const collection = resource === 'deployments' ? inGroup('apps/v1', resource) : scene.path(resource);
      const spec = {
        pods: template('web', 'web:1').spec,
        replicationcontrollers: { template: template('web', 'web:1') },
        deployments: workload('web').spec,
      }[resource];
      await scene.api.raw('POST', scene.path('serviceaccounts'), JSON.stringify({ metadata: { name: 'default' } }));
      await scene.api.create(collection, { metadata: { name: 'web' }, spec });
      await scene.policy('web', all(resource));
      await scene.start();
      const [pod] = await podsOf('web:1');
      await setPod(pod, 'Running', CRASHING);
      await expectHealth('web', 'Failed', 'CrashLoopBackOff (exit code 7)');

      const since = await record('web');
      const restarted = { ready: true, restartCount: 5, state: { running: { startedAt: new Date().toISOString() } } };
      await setPod(pod, 'Running', restarted);
      await scene.api.patch(`${collection}/web`, { metadata: { annotations: { edited: 'yes' } } });
      await expectOn(east, `${collection}/web`, { metadata: { annotations: { edited: 'yes' } } });
      const { works } = await since();
      expect(new Set(works.map((work) => verdictIn(work, 'web').state))).toEqual(new Set(['Failed']));
      await setPod(pod, 'Running', { ...RUNNING, restartCount: 5 });
      await expectHealth('web', 'Healthy');
    },
  );

  test("a Job's outcome outlasts its TTL and a restart, and is never taken for that of its next run", async () => {
    await joinEast();
    const [jobs, path] = [inGroup('batch/v1', 'jobs'), inGroup('batch/v1', 'jobs/once')];
    const spec = {
      ttlSecondsAfterFinished: 0,
      backoffLimit: 0,
      template: template('once', 'once:1', { restartPolicy: 'Never' }),
    };
    const end = async (phase: string, exitCode: number) => {
      await setPod((await podsOf('once:1'))[0], phase, { state: { terminated: { exitCode } } });
      await expectGoneFrom(east, path);
      await podsOf('once:1', 0);
    };
    await scene.api.create(jobs, { metadata: { name: 'once' }, spec });
    await scene.policy('web', all('jobs'));
    let controller = await scene.start();
    await expectHealth('web', 'Progressing', 'it has not completed');
    await end('Succeeded', 0);
    await expectHealth('web', 'Healthy');

    await controller.stop();
    await scene.api.patch(path, { metadata: { labels: { edited: 'yes' } } });
    controller = await scene.start();
    await eventually(async () => {
      const [work] = await scene.works();
      expect([work.metadata.generation, isReported(work), verdictIn(work, 'once').state]).toEqual([2, true, 'Healthy']);
    });

    await controller.stop();
    await scene.api.delete(path, { propagationPolicy: 'Background' });
    const { metadata } = await scene.api.create(jobs, { metadata: { name: 'once', labels: { edited: 'yes' } }, spec });
    const sinceRerun = await record('web');
    await scene.start();
    await expectHealth('web', 'Progressing', 'it has not completed');
    await end('Failed', 1);
    await expectHealth('web', 'Failed', 'BackoffLimitExceeded');
    const ofRun = (await sinceRerun()).works
      .map((work) => verdictIn(work, 'once'))
      .filter(({ uid }) => uid === metadata.uid);
    expect([...new Set(ofRun.map(({ state }) => state))]).toEqual(['Progressing', 'Failed']);
  });
});
