import { describe, expect, test } from 'vitest';
import { parseJson, stringifyJson } from '../../../src/util/json.js';
import { until, type Json } from '../../support/api.js';
import { apply, containers, create, hub, inDefault, once, RBAC, strip, template } from './strip-support.js';

describe('any object', () => {
  test("loses the hub's metadata and keeps the user's", async () => {
    const { metadata } = await hub.api.create(inDefault('configmaps'), {
      metadata: {
        generateName: 'a-',
        finalizers: ['example.com/hold'],
        ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'p', uid: 'u' }],
        labels: {
          empty: '',
          'kubestellar.io/executing-count': '1',
          'managed-by.kubestellar.io/singletonstatus': 'true',
          'managed-by.kubestellar.io/multiwecstatus': 'true',
        },
        annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}' },
      },
      data: { Key: '' },
    });
    const path = `${inDefault('configmaps')}/${metadata.name}`;
    await hub.api.delete(path);
    expect(await strip(await hub.api.get(path))).toStrictEqual({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: metadata.name, namespace: 'default', labels: { empty: '' } },
      data: { Key: '' },
    });
  });

  test('keeps nulls, empty values and 64-bit integers, even as a custom kind called Service', async () => {
    const openAPIV3Schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
    await create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', 'services.example.com', {
      spec: {
        group: 'example.com',
        scope: 'Cluster',
        names: { kind: 'Service', plural: 'services' },
        versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
      },
    });
    await until(() => hub.api.find('/apis/example.com/v1/services'));
    const written = {
      apiVersion: 'example.com/v1',
      kind: 'Service',
      metadata: { name: 'custom' },
      spec: { clusterIP: 'a', ports: [{ nodePort: 1 }], big: 9007199254740993n, empty: [null, {}, [], '', 0, false] },
      extra: { nothing: null, metadata: { uid: 'mine', labels: {} }, status: {} },
      nothing: null,
    };
    const body = stringifyJson({ ...written, status: { a: 1 } });
    const { text } = await hub.api.raw('POST', '/apis/example.com/v1/services', body);
    expect(await strip(parseJson(text))).toEqual(written);
  });

  test.each(['a::b', 'a:b', 'a.b', 'A'])('keeps the name %s', async (name) => {
    const role = await create(inDefault('roles', RBAC), name, {});
    expect((await strip(role)).metadata).toEqual({ name, namespace: 'default' });
  });
});

describe('a Service', () => {
  const services = inDefault('services');
  const ways = {
    created: (name: string, spec: Json) => create(services, name, { spec }),
    applied: (name: string, spec: Json) => apply(services, 'Service', name, { spec }),
  };
  const chosen = {
    type: 'LoadBalancer',
    allocateLoadBalancerNodePorts: true,
    externalTrafficPolicy: 'Local',
    internalTrafficPolicy: 'Local',
    sessionAffinity: 'ClientIP',
    sessionAffinityConfig: { clientIP: { timeoutSeconds: 5 } },
  };
  const tcp = { name: 'tcp', port: 53, targetPort: 53, protocol: 'TCP' };
  const udp = { ...tcp, name: 'udp', protocol: 'UDP' };

  test.each(['created', 'applied'] as const)('%s loses what was allocated, also after edits', async (way) => {
    const spec = { ...chosen, ports: [tcp] };
    const service = await ways[way](way, spec);
    expect(service.spec.healthCheckNodePort).toBeGreaterThan(0);
    expect((await strip(service)).spec).toEqual(spec);

    const path = `${services}/${way}`;
    const edited = await hub.api.replace(path, { ...service, metadata: { ...service.metadata, labels: { a: 'b' } } });
    expect((await strip(edited)).spec).toEqual(spec);
    expect((await strip(await hub.api.replace(path, { metadata: { name: way }, spec }))).spec).toEqual(spec);
  });

  test.each([
    ['created', 1],
    ['applied', 2],
  ] as const)('%s keeps the address and ports that the user wrote', async (way, n) => {
    const { spec: first } = await hub.api.get(`${services}/kubernetes`);
    const spec = {
      ...chosen,
      clusterIP: `${first.clusterIP}${n}`,
      ipFamilyPolicy: 'PreferDualStack',
      healthCheckNodePort: 30010 + n,
    };
    // Without a protocol, as people write it.
    const ports = [{ name: 'tcp', port: 53, nodePort: 30000 + n }, udp];
    const service = await ways[way](`${way}-fixed`, { ...spec, ports });
    expect((await strip(service)).spec).toEqual({ ...spec, ports: [{ ...tcp, nodePort: 30000 + n }, udp] });
  });

  test('keeps a port that the user writes later', async () => {
    await ways.created('later', { type: 'NodePort', ports: [tcp] });
    const ports = [{ ...tcp, nodePort: 30020 }];
    expect((await strip(await hub.api.patch(`${services}/later`, { spec: { ports } }))).spec.ports).toEqual(ports);
  });

  test('loses what was allocated when field tracking is off, or begins late', async () => {
    const spec = { ...chosen, ports: [tcp] };
    await ways.created('untracked', spec);
    const untracked = await hub.api.patch(`${services}/untracked`, { metadata: { managedFields: [{}] } });
    expect((await strip(untracked)).spec).toEqual(spec);
    expect((await strip(await ways.applied('untracked', spec))).spec).toEqual(spec);
  });

  test('stays headless', async () => {
    const service = await ways.created('headless', { clusterIP: 'None' });
    expect((await strip(service)).spec).toMatchObject({ clusterIP: 'None', clusterIPs: ['None'] });
  });

  test('keeps an allocated node port when annotated to', async () => {
    const metadata = { annotations: { 'control.kubestellar.io/preserve': 'nodeport' } };
    const service = await create(services, 'preserved', { metadata, spec: { type: 'NodePort', ports: [tcp] } });
    expect((await strip(service)).spec.ports).toEqual([{ ...tcp, nodePort: service.spec.ports[0].nodePort }]);
  });
});

describe('storage', () => {
  const claims = inDefault('persistentvolumeclaims');
  const volumes = '/api/v1/persistentvolumes';
  const accessModes = ['ReadWriteOnce'];
  const request = { accessModes, resources: { requests: { storage: '1Gi' } }, volumeMode: 'Filesystem' };

  async function bind(name: string, volumeFields: Json, claimFields: Json) {
    const base = { accessModes, capacity: { storage: '1Gi' }, hostPath: { path: '/data' }, storageClassName: name };
    await create(volumes, name, { spec: { ...base, ...volumeFields } });
    await once(`${volumes}/${name}`, ({ status }) => status.phase === 'Available');
    await create(claims, name, { spec: { ...request, storageClassName: name, ...claimFields } });
    const claim = await strip(await once(`${claims}/${name}`, ({ status }) => status.phase === 'Bound'));
    return { claim, volume: await strip(await hub.api.get(`${volumes}/${name}`)) };
  }

  test('a binding that the hub made is not sent', async () => {
    const { claim, volume } = await bind('auto', {}, {});
    expect(claim.spec).toEqual({ ...request, storageClassName: 'auto' });
    expect(volume.spec).not.toHaveProperty('claimRef');
    expect([claim.metadata.annotations, volume.metadata.annotations]).toEqual([undefined, undefined]);
  });

  test("a binding that the user wrote is sent, without the hub's UID", async () => {
    const claimRef = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace: 'default', name: 'manual' };
    const { claim, volume } = await bind('manual', { claimRef }, { volumeName: 'manual' });
    expect(claim.spec.volumeName).toBe('manual');
    expect(claim.metadata.annotations).toBeUndefined();
    expect(volume.spec.claimRef).toEqual(claimRef);
  });

  test("the hub's default class and its provisioner are not sent", async () => {
    await create('/apis/storage.k8s.io/v1/storageclasses', 'hub', {
      metadata: { annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
      provisioner: 'example.com/disk',
    });
    await create(claims, 'classless', { spec: request });
    const claim = await strip(await once(`${claims}/classless`, ({ metadata }) => metadata.annotations));
    expect([claim.spec, claim.metadata.annotations]).toEqual([request, undefined]);
  });
});

describe('a workload', () => {
  const apps = (plural: string) => inDefault(plural, '/apis/apps/v1');
  const jobs = inDefault('jobs', '/apis/batch/v1');
  const spec = { selector: { matchLabels: { app: 'a' } }, template };
  const jobTemplate = { spec: { containers, restartPolicy: 'Never' } };

  test("a Deployment and its ReplicaSet lose the hub's revision", async () => {
    await create(apps('deployments'), 'web', { spec });
    const deployment = await once(`${apps('deployments')}/web`, ({ metadata }) => metadata.annotations);
    const [replicaSet] = await hub.api.list(apps('replicasets'));
    const metadata = { name: 'web', namespace: 'default' };
    expect(await strip(deployment)).toEqual({ ...deployment, metadata, status: undefined });
    expect(replicaSet.metadata.annotations).toBeDefined();
    const stripped = await strip({ ...replicaSet, apiVersion: 'apps/v1', kind: 'ReplicaSet' });
    expect(stripped.metadata.annotations).toBeUndefined();
  });

  test("a DaemonSet loses the hub's template generation", async () => {
    const daemonSet = await create(apps('daemonsets'), 'agent', { spec });
    expect(daemonSet.metadata.annotations).toBeDefined();
    expect((await strip(daemonSet)).metadata.annotations).toBeUndefined();
  });

  test('a Job parked on the hub can be created, running, elsewhere', async () => {
    const job = await create(jobs, 'parked', { spec: { suspend: true, template: jobTemplate } });
    const stripped = await strip(job);
    expect(JSON.stringify(stripped)).not.toContain(job.metadata.uid);
    await hub.api.delete(`${jobs}/parked`, { propagationPolicy: 'Background' });
    expect((await hub.api.create(jobs, stripped)).spec.suspend).toBe(false);
  });

  test('a Job keeps a manual selector and the labels that it needs', async () => {
    const labels = { 'controller-uid': 'earlier' };
    const manual = { manualSelector: true, selector: { matchLabels: labels } };
    const written = { ...manual, template: { ...jobTemplate, metadata: { labels } } };
    expect((await strip(await create(jobs, 'manual', { spec: written }))).spec).toMatchObject(written);
  });

  test('a Pod loses what admission, the scheduler and a debugger added', async () => {
    const pods = '/api/v1/namespaces/limited/pods';
    await create('/api/v1/namespaces', 'limited', {});
    await create('/api/v1/namespaces/limited/limitranges', 'l', {
      spec: { limits: [{ type: 'Container', default: { cpu: '1' } }] },
    });
    await once('/api/v1/namespaces/limited/serviceaccounts/default', Boolean);
    const own = { volumeMounts: [{ name: 'own', mountPath: '/own' }], resources: { requests: { memory: '1Gi' } } };
    const volumes = [{ name: 'own', emptyDir: {} }];
    await create(pods, 'p', {
      spec: { initContainers: [{ name: 'init', image: 'i' }], containers: [{ ...containers[0], ...own }], volumes },
    });
    await create(`${pods}/p/binding`, 'p', { target: { name: 'hub-node' } });
    const pod = await hub.api.patch(`${pods}/p/ephemeralcontainers`, {
      spec: { ephemeralContainers: [{ name: 'debug', image: 'i' }] },
    });
    const stripped = await strip(pod);
    for (const added of ['kube-api-access', 'hub-node', 'toleration', 'priority', 'serviceAccount', 'cpu', 'debug']) {
      expect(JSON.stringify(pod.spec)).toContain(added);
      expect(JSON.stringify(stripped)).not.toContain(added);
    }
    expect(stripped.spec).toMatchObject({ volumes, containers: [own] });
  });

  test('a Pod loses the requirements that the server made of its label keys, and can be created again', async () => {
    const own = { key: 'app', operator: 'Exists' };
    const term = { topologyKey: 'zone', labelSelector: {}, matchLabelKeys: ['app', 'absent'] };
    const podAffinityTerm = {
      topologyKey: 'zone',
      labelSelector: { matchExpressions: [own] },
      mismatchLabelKeys: ['app'],
    };
    const affinity = {
      podAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm }] },
      podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ ...term, mismatchLabelKeys: ['track'] }] },
    };
    const topologySpreadConstraints = [{ ...term, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }];
    const metadata = { labels: { app: 'a', track: 'x' } };
    const pod = await create(inDefault('pods'), 'spread', {
      metadata,
      spec: { containers, affinity, topologySpreadConstraints },
    });
    const stripped = await strip(pod);
    expect(stripped.spec.affinity).toEqual(affinity);
    expect(stripped.spec.topologySpreadConstraints).toEqual(topologySpreadConstraints);
    const again = await create(inDefault('pods'), 'spread-again', { metadata, spec: stripped.spec });
    expect(again.spec.affinity).toEqual(pod.spec.affinity);
  });

  test("a Pod's account is sent under both of its names, though the user applied one", async () => {
    await create(inDefault('serviceaccounts'), 'applied', {});
    const pod = await apply(inDefault('pods'), 'Pod', 'applied', {
      spec: { containers, serviceAccountName: 'applied' },
    });
    expect((await strip(pod)).spec).toMatchObject({ serviceAccount: 'applied', serviceAccountName: 'applied' });
  });

  test('a Pod keeps the node, account and tolerations that the user wrote', async () => {
    await create(inDefault('serviceaccounts'), 'runner', {});
    const chosen = { nodeName: 'n', serviceAccountName: 'runner', tolerations: [{ operator: 'Exists' }] };
    const pod = await create(inDefault('pods'), 'pinned', { spec: { containers, ...chosen } });
    expect((await strip(pod)).spec).toMatchObject(chosen);
  });
});

test('only an aggregated ClusterRole loses its rules', async () => {
  const roles = `${RBAC}/clusterroles`;
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: 'yes' } }] };
  const part = await create(roles, 'part', { metadata: { labels: { part: 'yes' } }, rules });
  await create(roles, 'whole', { aggregationRule });
  const whole = await strip(await once(`${roles}/whole`, (role) => role.rules?.length));
  expect([whole.aggregationRule, whole.rules]).toEqual([aggregationRule, undefined]);
  expect((await strip(part)).rules).toEqual(rules);
});

test('a ServiceAccount keeps its pull secrets and loses generated tokens', async () => {
  const accounts = inDefault('serviceaccounts');
  const chosen = { imagePullSecrets: [{ name: 'registry' }], secrets: [{ name: 'ci-token-admin' }] };
  const token = { name: 'ci-token-x7k2p' };
  expect(await strip(await create(accounts, 'ci', { secrets: [token] }))).not.toHaveProperty('secrets');
  const account = await hub.api.patch(`${accounts}/ci`, { ...chosen, secrets: [token, ...chosen.secrets] });
  expect(await strip(account)).toMatchObject(chosen);
});

test("a token Secret travels without the hub's token", async () => {
  await create(inDefault('serviceaccounts'), 'robot', {});
  const annotations = { 'kubernetes.io/service-account.name': 'robot' };
  const type = 'kubernetes.io/service-account-token';
  await create(inDefault('secrets'), 'robot', { metadata: { annotations }, type });
  const secret = await strip(await once(`${inDefault('secrets')}/robot`, ({ data }) => data?.token));
  expect([secret.type, secret.data, secret.metadata.annotations]).toEqual([type, undefined, annotations]);
});

test("a Namespace loses the server's finalizer and label, and keeps the user's", async () => {
  const plain = await create('/api/v1/namespaces', 'plain', {});
  expect(await strip(plain)).toEqual({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'plain' } });
  const spec = { finalizers: ['example.com/hold'] };
  expect((await strip(await create('/api/v1/namespaces', 'held', { spec }))).spec).toEqual(spec);
});

test("an Ingress loses the hub's default class, and keeps one that the user wrote", async () => {
  const root = '/apis/networking.k8s.io/v1';
  await create(`${root}/ingressclasses`, 'hub', {
    metadata: { annotations: { 'ingressclass.kubernetes.io/is-default-class': 'true' } },
    spec: { controller: 'example.com/ingress' },
  });
  const spec = { defaultBackend: { service: { name: 's', port: { number: 80 } } } };
  const defaulted = await until(async () => {
    const ingress = await create(`${inDefault('ingresses', root)}?dryRun=All`, 'defaulted', { spec });
    return ingress.spec.ingressClassName && ingress;
  });
  expect((await strip(defaulted)).spec).toEqual(spec);
  const named = await create(inDefault('ingresses', root), 'named', { spec: { ...spec, ingressClassName: 'hub' } });
  expect((await strip(named)).spec.ingressClassName).toBe('hub');
});
