import type { Json } from '../support/api.js';
import type { Choices } from './choices.js';

function variable(c: Choices, at: string, name: string): Json {
  const source = c.maybe(`${at}.source`, [
    { fieldRef: { fieldPath: 'metadata.name' } },
    { secretKeyRef: { name: 'keys', key: 'a' } },
    { configMapKeyRef: { name: 'settings', key: 'a', optional: true } },
    { resourceFieldRef: { resource: 'limits.cpu' } },
  ]);
  return source ? { name, valueFrom: source } : { name, value: c.text(`${at}.value`) };
}

const PROBES = [
  { httpGet: { port: 8080 } },
  { httpGet: { port: 'http', path: '/ready', scheme: 'HTTPS' }, periodSeconds: 5 },
  { tcpSocket: { port: 8080 } },
  { exec: { command: ['true'] }, initialDelaySeconds: 3 },
  { grpc: { port: 9090 } },
];

const VOLUME_SOURCES = [
  {},
  { emptyDir: { medium: 'Memory', sizeLimit: '1024Mi' } },
  { configMap: { name: 'settings' } },
  { secret: { secretName: 'keys', defaultMode: 0o400 } },
  { persistentVolumeClaim: { claimName: 'data' } },
  {
    projected: { sources: [{ downwardAPI: { items: [{ path: 'name', fieldRef: { fieldPath: 'metadata.name' } }] } }] },
  },
];

function mainContainer(c: Choices, volumes: Json[] | undefined): Json {
  const env = c.some(
    'env',
    ['A', 'B', 'C'].map((name) => () => variable(c, `env.${name}`, name)),
  );
  const ports = c.some<Json>('ports', [
    () => ({ name: 'http', containerPort: c.pick('ports.http', [8080, 8081]) }),
    () => ({ containerPort: 53, protocol: c.pick('ports.dns', ['UDP', undefined]) }),
  ]);
  return {
    name: 'app',
    image: c.pick('image', ['app:1', 'app:2', 'app']),
    args: c.maybe('args', [true], 4) && ['--say', c.text('args.text')],
    env: c.repeating('env', env, ({ name }) => variable(c, 'env.twin', name)),
    ports: c.repeating('ports', ports, (first) => ({ ...first, name: 'twin' })),
    readinessProbe: c.maybe('probe', PROBES, 2),
    lifecycle: c.maybe(
      'preStop',
      [{ preStop: { sleep: { seconds: 1 } } }, { preStop: { exec: { command: ['x'] } } }],
      5,
    ),
    resources: c.maybe('resources', [
      { limits: { cpu: 0.5 } },
      { requests: { cpu: '1000m', memory: '1e9' } },
      { requests: { cpu: '100m' }, limits: { cpu: '200m', memory: '1.5Gi' } },
    ]),
    securityContext: c.maybe(
      'security',
      [{ privileged: true }, { allowPrivilegeEscalation: false, runAsUser: 0 }, { capabilities: { drop: ['ALL'] } }],
      4,
    ),
    volumeMounts: volumes?.map(({ name }) => ({
      name,
      mountPath: c.pick(`mount.${name}`, [`/${name}`, `/mnt/${name}`]),
    })),
  };
}

/** When a Pod is created, the server adds to each selector a requirement for each of these keys. */
function scheduling(c: Choices): Json {
  const term = { topologyKey: 'zone', labelSelector: {} };
  const preferred = [{ weight: 1, podAffinityTerm: { ...term, mismatchLabelKeys: ['app'] } }];
  const required = [{ ...term, matchLabelKeys: ['app'] }];
  return c.maybe(
    'scheduling',
    [
      { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } } },
      { affinity: { podAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferred } } },
      { topologySpreadConstraints: [{ ...required[0], maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }] },
    ],
    4,
  );
}

export function podSpec(c: Choices, restartPolicy?: string): Json {
  const volume = (name: string) => () => ({ name, ...c.pick(`volume.${name}`, VOLUME_SOURCES) });
  const volumes = c.maybe('volumes', [true], 2) && c.some('volumes', ['one', 'two'].map(volume));
  const plain = (name: string) => () => ({ name, image: `${name}:1` });
  const sidecar = c.maybe('sidecar', ['before', 'after']);
  const containers = [mainContainer(c, volumes), ...(sidecar ? [plain('sidecar')()] : [])];
  const pullSecrets = c.maybe('pullSecrets', [[{ name: 'a' }], [{ name: 'b' }, { name: 'a' }]], 5);
  const aliases = c.maybe('aliases', [[{ ip: '192.0.2.1', hostnames: ['a'] }]], 6);
  return {
    restartPolicy,
    containers: sidecar === 'before' ? containers.reverse() : containers,
    initContainers: c.maybe('init', [true], 4) && c.some('init', ['first', 'second'].map(plain)),
    volumes,
    ...scheduling(c),
    imagePullSecrets: c.repeating('pullSecrets', pullSecrets, (first) => first),
    hostAliases: c.repeating('aliases', aliases, (first) => ({ ...first, hostnames: ['b'] })),
    serviceAccountName: c.maybe('account', ['runner', 'builder'], 4),
    nodeSelector: c.maybe('nodeSelector', [{ disk: 'ssd' }, { disk: 'hdd', zone: 'a' }], 6),
    tolerations: c.maybe('tolerations', [[{ operator: 'Exists' }], [{ key: 'gpu', value: 'yes' }]], 6),
    terminationGracePeriodSeconds: c.maybe('grace', [5, 60], 6),
    securityContext: c.maybe(
      'seccomp',
      [
        { seccompProfile: { type: 'RuntimeDefault' } },
        { seccompProfile: { type: 'Localhost', localhostProfile: 'p' } },
      ],
      6,
    ),
  };
}

export function podTemplate(c: Choices, labels: Json, restartPolicy?: string): Json {
  const annotations = c.maybe('template.annotations', [true], 4) && c.texts('template.annotations', ['note']);
  return { metadata: { labels, annotations }, spec: podSpec(c, restartPolicy) };
}

/** A selector, which cannot be changed, and a template that it matches. */
export function selectedPods(c: Choices): Json {
  const labels = c.pick('selector', [{ app: 'a' }, { app: 'a' }, { app: 'b' }, { app: 'a', track: 'x' }]);
  return { selector: { matchLabels: labels }, template: podTemplate(c, labels) };
}
