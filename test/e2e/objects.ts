import { configMap, pack } from '../features/addons/charts.js';
import type { Json } from '../support/api.js';

const SERVER = `
  const page = () => require('node:fs').readFileSync('/pages/greeting');
  require('node:http').createServer((_request, response) => response.end(page())).listen(8080);
  process.on('SIGTERM', () => process.exit());`;

export const RESTRICTED = { 'pod-security.kubernetes.io/enforce': 'restricted' };

export const namespaceNamed = (name: string, labels: Json = {}): Json => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels },
});

export const policyFor = (app: string): Json => ({
  apiVersion: 'control.kubestellar.io/v1alpha1',
  kind: 'BindingPolicy',
  metadata: { name: app },
  spec: {
    clusterSelectors: [{}],
    downsync: [
      {
        resources: ['namespaces', 'configmaps', 'deployments', 'services'],
        objectSelectors: [{ matchLabels: { app } }],
      },
    ],
  },
});

export const canaryFirst = (name: string, matchLabels: Json): Json => ({
  apiVersion: 'bindery.dev/v1alpha1',
  kind: 'RolloutStrategy',
  metadata: { name },
  spec: {
    stages: [{ name: 'canary', clusterSelectors: [{ matchLabels }] }],
    failureGrace: '5s',
    onFailure: 'Rollback',
  },
});

/** A pull member with no agent. Its ManifestWorks show what it would have been given. */
export const mailboxOnly = (name: string): Json => ({
  apiVersion: 'cluster.open-cluster-management.io/v1',
  kind: 'ManagedCluster',
  metadata: { name },
  spec: { hubAcceptsClient: true },
});

/** A web server that answers with the greeting. It runs on the Node in Bindery's image, so it needs no other. */
export function application(namespace: string, image: string, greeting: string, script = SERVER): Json[] {
  const labels = { app: 'web' };
  const metadata = { name: 'web', namespace, labels };
  const container = {
    name: 'web',
    image,
    imagePullPolicy: 'IfNotPresent',
    command: ['node', '-e', script],
    readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 10 },
    volumeMounts: [{ name: 'pages', mountPath: '/pages' }],
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  };
  const template = {
    // A new greeting replaces the Pods, since a kubelet may take a minute to refresh a volume.
    metadata: { labels, annotations: { greeting } },
    spec: {
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [container],
      volumes: [{ name: 'pages', configMap: { name: 'web' } }],
    },
  };
  return [
    namespaceNamed(namespace, { ...labels, ...RESTRICTED }),
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { greeting } },
    { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports: [{ port: 8080 }] } },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { replicas: 2, selector: { matchLabels: labels }, template },
    },
  ];
}

/** An add-on for every member. Its chart makes the ConfigMap `rendered` in the namespace `extension-NAME`. */
export function addOn(name: string): Json[] {
  const chart = pack({ 'templates/a.yaml': configMap('member: {{ .Values.gardener.seed.name }}', 'rendered') });
  return [
    {
      apiVersion: 'core.gardener.cloud/v1',
      kind: 'ControllerDeployment',
      metadata: { name },
      helm: { rawChart: chart.toString('base64') },
    },
    {
      apiVersion: 'core.gardener.cloud/v1beta1',
      kind: 'ControllerRegistration',
      metadata: { name },
      spec: { deployment: { policy: 'Always', deploymentRefs: [{ name }] } },
    },
  ];
}
