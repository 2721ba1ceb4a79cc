import type { Json } from '../support/api.js';
import type { Choices } from './choices.js';
import { podSpec, podTemplate, selectedPods } from './pods.js';
import { widgetSpec } from './widget.js';

export interface Kind {
  kind: string;
  apiVersion: string;
  resource: string;
  clusterScoped?: true;
  /** How often it is drawn. */
  weight: number;
  /** All but the type and the metadata of a valid object. No two lanes may use one `nodePort`. */
  body(c: Choices, nodePort: number): Json;
}

const RBAC = 'rbac.authorization.k8s.io';
export const GROWABLE_CLASS = 'growable';

const base64 = (texts: Record<string, string> | undefined) =>
  texts && Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, Buffer.from(text).toString('base64')]));
const named = (names: string[]) => names.map((name) => () => ({ name }));
const replicas = (c: Choices) => c.pick('replicas', [undefined, undefined, 0, 1, 2, 6]);
const jobSpec = (c: Choices, labels?: Json) => ({
  parallelism: c.maybe('parallelism', [0, 2]),
  backoffLimit: c.maybe('backoffLimit', [0, 2]),
  template: podTemplate(c, labels, c.pick('restartPolicy', ['Never', 'OnFailure'])),
});
const rules = (c: Choices) =>
  c.some('rules', [
    () => ({ apiGroups: [''], resources: ['pods'], verbs: c.pick('verbs', [['get'], ['get', 'list', 'get'], ['*']]) }),
    () => ({ apiGroups: ['apps'], resources: ['*'], resourceNames: [c.text('resourceName')], verbs: ['get'] }),
  ]);

function serviceSpec(c: Choices, nodePort: number): Json {
  const type = c.pick('type', [undefined, undefined, 'Headless', 'NodePort', 'LoadBalancer', 'ExternalName']);
  if (type === 'ExternalName') return { type, externalName: c.pick('externalName', ['a.example', 'b.example']) };
  const isExposed = type === 'NodePort' || type === 'LoadBalancer';
  const first = {
    port: c.pick('port', [80, 80, 8080]),
    targetPort: c.maybe('targetPort', ['http', 9090]),
    nodePort: isExposed ? c.maybe('nodePort', [nodePort]) : undefined,
  };
  const others = c.some<Json>('ports', [
    () => ({ name: 'dns', port: 53, protocol: 'UDP' }),
    () => ({ name: c.pick('ports.name', ['dns-tcp', 'zone']), port: 53 }),
  ]);
  return {
    ...(type === 'Headless' ? { clusterIP: 'None' } : { type }),
    selector: c.pick('selector', [{ app: 'a' }, { app: 'a', track: 'x' }, { app: 'b' }, undefined]),
    ports: [{ name: others ? 'web' : c.pick('port.name', ['web', undefined]), ...first }, ...(others ?? [])],
    externalTrafficPolicy: isExposed ? c.maybe('trafficPolicy', ['Local']) : undefined,
    ipFamilyPolicy: c.maybe('ipFamilyPolicy', ['PreferDualStack'], 6),
    ...c.maybe('affinity', [
      { sessionAffinity: 'ClientIP' },
      { sessionAffinity: 'ClientIP', sessionAffinityConfig: { clientIP: { timeoutSeconds: 60 } } },
    ]),
  };
}

function ingressSpec(c: Choices): Json {
  const backend = (at: string) =>
    c.pick(at, [
      { service: { name: 'web', port: { number: 80 } } },
      { service: { name: 'web', port: { name: 'http' } } },
      { resource: { apiGroup: 'example.com', kind: 'Bucket', name: 'assets' } },
    ]);
  const rule = (host: string) => () => ({
    host,
    http: { paths: [{ path: '/', pathType: 'Prefix', backend: backend(`backend.${host}`) }] },
  });
  const hosts = c.some('rules', ['a.example', '*.b.example'].map(rule));
  return {
    ingressClassName: c.maybe('class', ['nginx', 'other']),
    defaultBackend: !hosts || c.maybe('hasDefault', [true], 2) ? backend('backend') : undefined,
    rules: hosts,
    tls: c.maybe('tls', [[{ hosts: ['a.example'], secretName: 'tls' }]]),
  };
}

/** Its rules match a group that no server here serves, so it is never called. */
function webhook(c: Choices, name: string): Json {
  return {
    name,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: c.pick(`${name}.client`, [
      { url: 'https://127.0.0.1:1/check' },
      { service: { namespace: 'default', name: 'hook' } },
    ]),
    rules: [
      { apiGroups: ['unserved.example.com'], apiVersions: ['v1'], operations: ['CREATE'], resources: ['things'] },
    ],
    failurePolicy: c.maybe(`${name}.failurePolicy`, ['Ignore']),
    objectSelector: c.maybe(`${name}.selector`, [{ matchLabels: { checked: 'yes' } }]),
  };
}

function kind(type: string, resource: string, weight: number, body: Kind['body'], clusterScoped?: true): Kind {
  const [apiVersion = '', name = ''] = type.split(' ');
  return { apiVersion, kind: name, resource, weight, body, clusterScoped };
}

export const KINDS: readonly Kind[] = [
  kind('v1 ConfigMap', 'configmaps', 2, (c) => {
    const movable = c.maybe('movable', ['data', 'binaryData'], 2);
    return {
      data: { ...c.texts('data', ['a', 'b.yaml', '.c', '1']), ...(movable === 'data' && { movable: 'text' }) },
      binaryData: movable === 'binaryData' ? { movable: '/wCA' } : undefined,
      immutable: c.maybe('immutable', [true, false], 5),
    };
  }),
  kind('v1 Secret', 'secrets', 2, (c) => ({
    type: c.maybe('type', ['example.com/token'], 4),
    data: base64(c.texts('data', ['a', 'b.key'])),
    stringData: c.texts('stringData', ['c']),
    immutable: c.maybe('immutable', [true], 6),
  })),
  kind('v1 ServiceAccount', 'serviceaccounts', 1, (c) => ({
    automountServiceAccountToken: c.maybe('automount', [true, false]),
    secrets: c.repeating('secrets', c.some('secrets', named(['a', 'b', 'api-token-admin'])), (first) => first),
    imagePullSecrets: c.some('pullSecrets', named(['a', 'b'])),
  })),
  kind('v1 Service', 'services', 5, (c, nodePort) => ({ spec: serviceSpec(c, nodePort) })),
  kind('v1 PersistentVolumeClaim', 'persistentvolumeclaims', 2, (c) => ({
    spec: {
      accessModes: c.pick('modes', [['ReadWriteOnce'], ['ReadWriteOnce'], ['ReadWriteMany']]),
      storageClassName: GROWABLE_CLASS,
      resources: { requests: { storage: c.pick('size', ['1Gi', '2048Mi', '3Gi']) } },
      volumeMode: c.maybe('volumeMode', ['Block'], 5),
    },
  })),
  kind('v1 Pod', 'pods', 2, (c) => ({ spec: podSpec(c) })),
  kind('apps/v1 Deployment', 'deployments', 6, (c) => ({
    spec: {
      replicas: replicas(c),
      strategy: c.maybe(
        'strategy',
        [{ type: 'Recreate' }, { rollingUpdate: { maxSurge: 1, maxUnavailable: '0%' } }],
        2,
      ),
      paused: c.maybe('paused', [true], 6),
      ...selectedPods(c),
    },
  })),
  kind('apps/v1 StatefulSet', 'statefulsets', 3, (c) => ({
    spec: {
      replicas: replicas(c),
      serviceName: c.pick('serviceName', ['db', 'db', 'peers']),
      updateStrategy: c.maybe('strategy', [{ type: 'OnDelete' }, { rollingUpdate: { partition: 1 } }], 2),
      volumeClaimTemplates: c.maybe(
        'claims',
        ['1Gi', '2Gi'].map((storage) => [
          {
            metadata: { name: 'data' },
            spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } } },
          },
        ]),
      ),
      ...selectedPods(c),
    },
  })),
  kind('apps/v1 DaemonSet', 'daemonsets', 2, (c) => ({
    spec: {
      updateStrategy: c.maybe('strategy', [
        { type: 'OnDelete' },
        { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
      ]),
      ...selectedPods(c),
    },
  })),
  kind('batch/v1 Job', 'jobs', 2, (c) => ({ spec: jobSpec(c, c.maybe('pod.labels', [{ app: 'a' }])) })),
  kind('batch/v1 CronJob', 'cronjobs', 2, (c) => ({
    spec: {
      schedule: c.pick('schedule', ['*/5 * * * *', '@daily']),
      timeZone: c.maybe('timeZone', ['Etc/UTC']),
      suspend: c.maybe('suspend', [true]),
      jobTemplate: { spec: jobSpec(c) },
    },
  })),
  kind('networking.k8s.io/v1 Ingress', 'ingresses', 2, (c) => ({ spec: ingressSpec(c) })),
  kind('networking.k8s.io/v1 NetworkPolicy', 'networkpolicies', 1, (c) => ({
    spec: {
      podSelector: c.pick('pods', [{}, { matchLabels: { app: 'a' } }]),
      ingress: c.maybe('ingress', [[], [{}], [{ from: [{ podSelector: {} }], ports: [{ port: 80 }] }]], 2),
      egress: c.maybe('egress', [[{ to: [{ ipBlock: { cidr: '192.0.2.0/24' } }] }], [{ ports: [{ port: 'dns' }] }]]),
    },
  })),
  kind(`${RBAC}/v1 Role`, 'roles', 1, (c) => ({ rules: rules(c) })),
  kind(`${RBAC}/v1 RoleBinding`, 'rolebindings', 2, (c) => ({
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: c.pick('role', ['edit', 'view']) },
    subjects: c.repeating(
      'subjects',
      c.some<Json>('subjects', [
        () => ({ kind: 'User', name: `user ${c.text('user')}` }),
        () => ({ kind: 'ServiceAccount', name: 'runner' }),
      ]),
      (first) => first,
    ),
  })),
  kind(`${RBAC}/v1 ClusterRole`, 'clusterroles', 1, (c) => ({ rules: rules(c) }), true),
  kind('autoscaling/v2 HorizontalPodAutoscaler', 'horizontalpodautoscalers', 1, (c) => ({
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: c.pick('target', ['a', 'b']) },
      minReplicas: c.maybe('min', [2, 4]),
      maxReplicas: c.pick('max', [4, 10]),
      metrics: c.maybe('metrics', [
        [{ type: 'Resource', resource: { name: 'memory', target: { type: 'AverageValue', averageValue: '0.5Gi' } } }],
        [{ type: 'Resource', resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization: 50 } } }],
      ]),
      behavior: c.maybe('behavior', [{ scaleDown: { stabilizationWindowSeconds: 0 } }, { scaleUp: {} }]),
    },
  })),
  kind('policy/v1 PodDisruptionBudget', 'poddisruptionbudgets', 1, (c) => ({
    spec: {
      selector: c.pick('selector', [{}, { matchLabels: { app: 'a' } }, undefined]),
      ...c.pick('budget', [{ minAvailable: 1 }, { minAvailable: '50%' }, { maxUnavailable: 0 }]),
    },
  })),
  kind(
    'admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration',
    'validatingwebhookconfigurations',
    1,
    (c) => ({
      webhooks: c.some(
        'webhooks',
        ['a.example.com', 'b.example.com'].map((name) => () => webhook(c, name)),
      ),
    }),
    true,
  ),
  kind('example.com/v1 Widget', 'widgets', 5, (c) => ({ spec: widgetSpec(c) })),
];

export function collectionOf({ apiVersion, resource, clusterScoped }: Kind, namespace?: string): string {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${root}${namespace && !clusterScoped ? `/namespaces/${namespace}` : ''}/${resource}`;
}
