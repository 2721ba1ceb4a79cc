import type { Json } from '../../support/api.js';

export const POSTGRES = { kind: 'Postgres', type: 'kubedb.com' };
export const DNS = { kind: 'Extension', type: 'dns' };

export const registration = (spec: Json, name = 'a', metadata: Json = {}): Json => ({
  apiVersion: 'core.gardener.cloud/v1beta1',
  kind: 'ControllerRegistration',
  metadata: { name, ...metadata },
  spec,
});

const one = (resource: Json) => ({ resources: [resource] });
const EXTENSION_ONLY = {
  globallyEnabled: false,
  autoEnable: ['shoot'],
  clusterCompatibility: ['shoot'],
  reconcileTimeout: '1m',
  lifecycle: {},
  workerlessSupported: true,
};

/** The schema and `problemsOf` must both refuse these, with a message that matches. */
export const INVALID: [string, Json, RegExp][] = [
  ['no kind', one({ type: 'a' }), /kind/],
  ['an empty type', one({ kind: 'A', type: '' }), /type/],
  ['a pair twice', { resources: [POSTGRES, { ...POSTGRES, primary: false }] }, /Duplicate|repeats/],
  ['a quoted boolean', one({ ...DNS, primary: 'false' }), /primary/],
  ...Object.entries(EXTENSION_ONLY).map(([field, value]): [string, Json, RegExp] => [
    `${field} on another kind`,
    one({ ...POSTGRES, [field]: value }),
    new RegExp(`${field} is only for kind Extension`),
  ]),
  ['an unknown cluster type', one({ ...DNS, autoEnable: ['all'] }), /autoEnable/],
  ['a timeout in words', one({ ...DNS, reconcileTimeout: '3 minutes' }), /reconcileTimeout.*not a duration/],
  ['an unknown turn', one({ ...DNS, lifecycle: { reconcile: 'Soon' } }), /lifecycle.reconcile/],
  ['AfterWorker on delete', one({ ...DNS, lifecycle: { delete: 'AfterWorker' } }), /lifecycle.delete/],
  ['AfterWorker on migrate', one({ ...DNS, lifecycle: { migrate: 'AfterWorker' } }), /lifecycle.migrate/],
  ['an unknown policy', { deployment: { policy: 'Never' } }, /policy/],
  ['two deployments', { deployment: { deploymentRefs: [{ name: 'a' }, { name: 'b' }] } }, /deploymentRefs/],
  ['a deployment with no name', { deployment: { deploymentRefs: [{}] } }, /deploymentRefs/],
  ['a selector with a primary', { ...one(DNS), deployment: { seedSelector: {} } }, /seedSelector.*forbidden/],
  ['a map for resources', { resources: DNS }, /resources/],
  ['text for a resource', one('dns'), /resources/],
  ['a selector of the wrong shape', { deployment: { seedSelector: { matchExpressions: {} } } }, /seedSelector/],
];

export const FULL = {
  resources: [
    { ...POSTGRES, primary: false },
    {
      ...DNS,
      ...EXTENSION_ONLY,
      primary: false,
      lifecycle: { reconcile: 'AfterWorker', delete: 'AfterKubeAPIServer', migrate: 'AfterKubeAPIServer' },
    },
  ],
  deployment: {
    policy: 'AlwaysExceptNoShoots',
    seedSelector: { matchLabels: { a: 'b' }, matchExpressions: [{ key: 'c', operator: 'In', values: ['d'] }] },
    deploymentRefs: [{ name: 'chart' }],
  },
};
