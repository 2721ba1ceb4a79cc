import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import { POLICIES } from '../../../support/scene.js';
import {
  configMap,
  deliver,
  east,
  HOOKS,
  hub,
  inGroup,
  meta,
  mine,
  passSentinel,
  podSpec,
  ready,
  relabel,
  ROLES,
  scene,
  WEB,
} from './setting.js';

describe('living with the member', () => {
  test("what the member's controllers fill in survives a change, and starts no fight", async () => {
    const name = scene.namespace;
    const storage = { accessModes: ['ReadWriteOnce'], storageClassName: name };
    for (const [{ api }, volume] of [
      [hub, `${name}-hub`],
      [east, `${name}-east`],
    ] as const) {
      await api.create('/api/v1/persistentvolumes', {
        metadata: { name: volume },
        spec: { ...storage, capacity: { storage: '1Gi' }, hostPath: { path: '/data' } },
      });
      await api.create(ROLES, {
        metadata: { name: volume, labels: { part: name } },
        rules: [{ apiGroups: [''], resources: [volume], verbs: ['get'] }],
      });
    }
    const paths = {
      claim: scene.path('persistentvolumeclaims', name),
      service: scene.path('services', name),
      job: inGroup('batch/v1', `jobs/${name}`),
      role: `${ROLES}/${name}`,
      hook: `${HOOKS}/${name}`,
    };
    const create = (path: string, body: Json) =>
      scene.api.create(path.replace(/\/[^/]+$/, ''), { metadata: meta(name), ...body });
    await create(paths.claim, { spec: { ...storage, resources: { requests: { storage: '1Gi' } } } });
    await create(paths.service, { spec: { type: 'NodePort', ports: [{ port: 80 }] } });
    await create(paths.job, { spec: { template: { spec: { ...podSpec, restartPolicy: 'Never' } } } });
    await create(paths.role, { aggregationRule: { clusterRoleSelectors: [{ matchLabels: { part: name } }] } });
    const clientConfig = { service: { namespace: name, name }, caBundle: btoa('hub') };
    await create(paths.hook, {
      webhooks: [{ name: 'a.example.com', clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] }],
    });
    await expectOn(hub, paths.claim, { spec: { volumeName: `${name}-hub` } });

    const { proxy } = await deliver([
      'persistentvolumeclaims',
      'services',
      'jobs',
      'clusterroles',
      'validatingwebhookconfigurations',
    ]);
    await expectOn(east, paths.claim, { spec: { volumeName: `${name}-east` }, status: { phase: 'Bound' } });
    await expectOn(east, paths.role, { rules: [{ resources: [`${name}-east`] }] });
    await expectOn(east, paths.hook);
    const inject = JSON.stringify([
      { op: 'replace', path: '/webhooks/0/clientConfig/caBundle', value: btoa('member') },
    ]);
    await east.api.raw('PATCH', `${paths.hook}?fieldManager=cainjector`, inject, 'application/json-patch+json');
    await ready();

    for (const path of Object.values(paths)) {
      const { metadata, spec, rules, webhooks } = await east.api.get(path);
      await relabel(path, { more: 'yes' });
      const after = await expectOn(east, path, { metadata: { uid: metadata.uid, labels: { more: 'yes' } } });
      expect([after.spec, after.rules, after.webhooks]).toEqual([spec, rules, webhooks]);
    }
    expect((await east.api.get(paths.hook)).webhooks[0].clientConfig.caBundle).toBe(btoa('member'));
    const before = proxy.requests.length;
    await passSentinel();
    expect(proxy.requests.slice(before).filter(({ isWrite, url }) => isWrite && !url.includes('sentinel'))).toEqual([]);
  });

  test('an autoscaler keeps replicas and a sidecar stays, while kubectl scale is repaired', async () => {
    const path = inGroup('apps/v1', 'deployments/d');
    const spec = {
      replicas: 2,
      selector: { matchLabels: WEB },
      template: { metadata: { labels: WEB }, spec: podSpec },
    };
    await scene.api.create(inGroup('apps/v1', 'deployments'), { metadata: meta('d'), spec });
    await deliver(['deployments']);
    await expectOn(east, path);
    await east.api.patch(`${path}/scale?fieldManager=kubectl`, { spec: { replicas: 0 } });
    await expectOn(east, path, { spec: { replicas: 2 } });

    await east.api.patch(`${path}/scale?fieldManager=kube-controller-manager`, { spec: { replicas: 7 } });
    const sidecar = JSON.stringify([
      { op: 'add', path: '/spec/template/spec/containers/-', value: { name: 'mesh', image: 'mesh' } },
    ]);
    await east.api.raw('PATCH', `${path}?fieldManager=injector`, sidecar, 'application/json-patch+json');
    await scene.api.patch(path, { spec: { template: { spec: { containers: [{ name: 'app', image: 'app:2' }] } } } });
    await expectOn(east, path, {
      spec: { replicas: 7, template: { spec: { containers: [{ image: 'app:2' }, { name: 'mesh' }] } } },
    });
  });

  test('edits to an empty value, a list key and a volume source are repaired, and so is a replaced mark', async () => {
    const policies = inGroup('networking.k8s.io/v1', 'networkpolicies');
    const deployments = inGroup('apps/v1', 'deployments');
    const service = scene.path('services', 'svc');
    const volumes = [{ name: 'scratch', emptyDir: {} }];
    const template = { metadata: { labels: WEB }, spec: { ...podSpec, volumes } };
    await scene.api.create(policies, { metadata: meta('deny'), spec: { podSelector: {} } });
    await scene.api.create(scene.path('services'), {
      metadata: meta('svc'),
      spec: { ports: [{ name: 'http', port: 80, appProtocol: 'h2' }] },
    });
    await scene.api.create(deployments, { metadata: meta('d'), spec: { selector: { matchLabels: WEB }, template } });
    await scene.configMap('a', WEB);
    await deliver(['networkpolicies', 'services', 'deployments']);
    await ready();

    await east.api.patch(`${policies}/deny`, { spec: { podSelector: { matchLabels: { no: 'pod' } } } });
    await east.api.patch(service, { spec: { ports: [{ name: 'http', port: 81 }] } });
    await east.api.patch(`${deployments}/d`, {
      spec: { template: { spec: { volumes: [{ name: 'scratch', hostPath: { path: '/' } }] } } },
    });
    await east.api.replace(configMap('a'), { metadata: { name: 'a' }, data: { value: 'replaced' } });
    await eventually(async () => {
      expect((await east.api.get(`${policies}/deny`)).spec.podSelector).toEqual({});
      expect((await east.api.get(`${deployments}/d`)).spec.template.spec.volumes).toEqual(volumes);
    });
    await expectOn(east, service, { spec: { ports: [{ port: 80, appProtocol: 'h2' }] } });
    await expectOn(east, configMap('a'), { data: { value: '1' } });

    await scene.api.patch(service, { spec: { ports: [{ name: 'http', port: 80 }] } });
    await eventually(async () => expect((await east.api.get(service)).spec.ports[0].appProtocol).toBeUndefined());
    await scene.api.delete(configMap('a'));
    await expectGoneFrom(east, configMap('a'));
  });

  test('any other fight backs off, and is reported', async () => {
    await scene.configMap('a', WEB);
    await deliver();
    await ready();
    const contested = async () =>
      JSON.stringify((await scene.api.get(`${POLICIES}/web`)).status.errors ?? []).includes('rival keeps changing it');
    let rounds = 0;
    await until(async () => {
      if ((await east.api.get(configMap('a'))).data.value === '1') {
        rounds += 1;
        await east.api.patch(`${configMap('a')}?fieldManager=rival`, { data: { value: 'mine' } });
      }
      return contested();
    });
    expect(rounds).toBeLessThan(12);
    await expectOn(east, configMap('a'), { data: { value: '1' } });
    await ready();
  });

  test('a Job and a createOnly object are made once for each hub object, also across a restart', async () => {
    const jobs = inGroup('batch/v1', 'jobs');
    const job = {
      metadata: meta('once'),
      spec: { ttlSecondsAfterFinished: 0, template: { spec: { ...podSpec, restartPolicy: 'Never' } } },
    };
    await scene.api.create(jobs, job);
    await scene.configMap('seed', mine());
    await scene.policy('jobs', [{ resources: ['jobs'], namespaces: [scene.namespace] }]);
    const { controller } = await deliver(['configmaps'], { createOnly: true });
    await Promise.all([ready(), ready('jobs')]);
    await scene.api.patch(configMap('seed'), { data: { value: '2' } });
    await passSentinel();
    await expectOn(east, configMap('seed'), { data: { value: '1' } });

    const time = new Date().toISOString().replace(/\.\d+/, '');
    const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({
      type,
      status: 'True',
      lastTransitionTime: time,
    }));
    await east.api.patch(`${jobs}/once/status`, {
      status: { startTime: time, completionTime: time, succeeded: 1, conditions },
    });
    await expectGoneFrom(east, `${jobs}/once`);
    await east.api.delete(configMap('seed'));
    await passSentinel();
    await controller.stop();
    await relabel(`${jobs}/once`, { more: 'yes' });
    const restarted = await scene.start();
    await eventually(async () => expect(JSON.stringify(await scene.manifests('east'))).toContain('"more"'));
    await passSentinel();
    expect([await east.api.find(`${jobs}/once`), await east.api.find(configMap('seed'))]).toEqual([
      undefined,
      undefined,
    ]);

    // Made again on the hub, it is another Job: first with none on the member, then over the last one.
    let running = restarted;
    let last: string | undefined;
    for (let round = 0; round < 2; round += 1) {
      await running.stop();
      await scene.api.delete(`${jobs}/once`, { propagationPolicy: 'Background' });
      await scene.api.create(jobs, job);
      running = await scene.start();
      last = await until(async () => {
        const uid = (await east.api.find(`${jobs}/once`))?.metadata.uid;
        return uid !== last && uid;
      });
    }
  });
});
