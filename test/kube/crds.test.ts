import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { KubeClient } from '../../src/kube/client.js';
import { ensureCrds, readCrdSchema } from '../../src/kube/crds.js';
import { packagePath } from '../../src/util/package-root.js';
import { until, type Json } from '../support/api.js';
import { FaultProxy } from '../support/proxy.js';
import { useCluster } from '../support/servers.js';

const POLICIES = 'bindingpolicies.control.kubestellar.io';
const BINDINGS = 'bindings.control.kubestellar.io';
const CLUSTERS = 'managedclusters.cluster.open-cluster-management.io';
const WORKS = 'manifestworks.work.open-cluster-management.io';
const ALL = [POLICIES, BINDINGS, CLUSTERS, WORKS];
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const CONTROL = '/apis/control.kubestellar.io/v1alpha1';
const REVISION = 'bindery.dev/schema-revision';

const shipped = (name: string): Json => parse(readFileSync(packagePath('k8s', 'crds', `${name}.yaml`), 'utf8'));

const hub = useCluster();
let proxy: FaultProxy;
let client: KubeClient;
const writes = () => proxy.requests.filter((request) => request.isWrite);

async function connect() {
  proxy = await FaultProxy.start(hub.server);
  client = await KubeClient.connect({ path: proxy.kubeconfig });
}

async function disconnect() {
  client.close();
  await proxy.close();
}

describe('installing', () => {
  const isServed = async (plural: string) =>
    (await hub.api.find(CONTROL))?.resources.some(({ name }: Json) => name === plural);

  /** A Binding CRD that stores no more than an empty spec. */
  async function installBare(annotations: object, version = 'v1alpha1') {
    const crd = shipped(BINDINGS);
    crd.metadata.annotations = annotations;
    const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object' } } };
    crd.spec.versions = [{ name: version, served: true, storage: true, schema: { openAPIV3Schema } }];
    await hub.api.create(CRDS, crd);
    await until(() => hub.api.find(`/apis/control.kubestellar.io/${version}/bindings`));
    if (version === 'v1alpha1') await until(() => isServed('bindings'));
  }
  const ours = (revision: string) => ({ [REVISION]: revision, 'bindery.dev/installed-generation': '1' });
  const keepsWorkload = async () => (await readCrdSchema(client, BINDINGS, 'v1alpha1'))?.keeps('spec.workload');

  beforeEach(connect);
  afterEach(async () => {
    await disconnect();
    await hub.api.delete(CRDS);
    await until(async () => (await hub.api.list(CRDS)).length === 0 && !(await hub.api.find(CONTROL)));
  });

  test('replicas that race all find the CRDs served, and a later start writes nothing', async () => {
    const held = proxy.hold((request) => request.isWrite);
    const replicas = Promise.all([1, 2, 3].map(() => ensureCrds(client, ALL)));
    await until(() => held.hits.length === 12);
    held.remove();
    expect(await replicas).toEqual([[], [], []]);
    expect(await hub.api.list(`${CONTROL}/bindings`)).toEqual([]);

    expect(await ensureCrds(client, ALL)).toEqual([]);
    expect(writes()).toHaveLength(12);
  });

  test("an older revision of Bindery's is upgraded, and keeps other people's annotations", async () => {
    await installBare({ ...ours('0'), team: 'platform' });
    expect(await keepsWorkload()).toBe(false);
    expect(await ensureCrds(client, [BINDINGS])).toEqual([]);
    expect(await keepsWorkload()).toBe(true);
    const { metadata } = await hub.api.get(`${CRDS}/${BINDINGS}`);
    expect(metadata.annotations).toEqual({
      ...shipped(BINDINGS).metadata.annotations,
      'bindery.dev/installed-generation': String(metadata.generation),
      team: 'platform',
    });
  });

  test('an upgrade that loses the race to a newer replica does not downgrade', async () => {
    await installBare(ours('0'));
    const held = proxy.hold((request) => request.isWrite);
    const slow = ensureCrds(client, [BINDINGS]);
    await until(() => held.hits.length > 0);
    await hub.api.patch(`${CRDS}/${BINDINGS}`, { metadata: { annotations: ours('1000') } });
    held.remove();
    expect(await slow).toEqual([]);
    expect(await keepsWorkload()).toBe(false);
  });

  test.each([
    ["somebody else's CRD", {}],
    ["Bindery's file, applied by somebody else,", { [REVISION]: '0' }],
    ['a newer revision', ours('1000')],
  ])('%s is not touched', async (_what, annotations) => {
    await installBare(annotations);
    expect(await ensureCrds(client, [BINDINGS])).toEqual([]);
    expect(writes()).toEqual([]);
  });

  test("a CRD applied over Bindery's is no longer Bindery's", async () => {
    await installBare(ours('0'));
    await hub.api.patch(`${CRDS}/${BINDINGS}`, { spec: { names: { categories: ['theirs'] } } });
    expect(await ensureCrds(client, [BINDINGS])).toEqual([]);
    expect(writes()).toEqual([]);
  });

  test('without rights on CRDs, only a type that is not served is a problem', async () => {
    await installBare({});
    proxy.answer((request) => request.path.startsWith(CRDS), 403);
    expect(await ensureCrds(client, [POLICIES, BINDINGS])).toEqual([
      expect.stringMatching(/^The CRD bindingpolicies\.\S+ is not served.*403.*Grant .*k8s\/crds\/.*$/),
    ]);
    expect(await readCrdSchema(client, BINDINGS, 'v1alpha1')).toBeUndefined();
  });

  test('a CRD that lacks the version is named', async () => {
    await installBare({}, 'v9');
    expect(await ensureCrds(client, [BINDINGS])).toEqual([expect.stringContaining('lacks version v1alpha1')]);
  });

  test('a name that another CRD has taken is named', async () => {
    const rival = shipped(BINDINGS);
    rival.metadata.name = 'rivals.control.kubestellar.io';
    rival.spec.names = { kind: 'Rival', plural: 'rivals', shortNames: ['bdg'] };
    await hub.api.create(CRDS, rival);
    await until(() => isServed('rivals'));
    expect(await ensureCrds(client, [BINDINGS])).toEqual([expect.stringContaining('"bdg" is already in use')]);
  });

  test('a server error is a problem, and only an unreachable server rejects', async () => {
    proxy.answer(() => true, 500);
    expect(await ensureCrds(client, [BINDINGS])).toEqual([expect.stringMatching(/bindings\.control.*500/)]);
    proxy.refuse();
    await expect(ensureCrds(client, [BINDINGS])).rejects.toMatchObject({ status: 0 });
  });
});

describe('the installed schemas', () => {
  beforeAll(async () => {
    await connect();
    expect(await ensureCrds(client, ALL)).toEqual([]);
  });
  afterAll(disconnect);

  const time = '2024-01-01T00:00:00Z';
  const condition = { type: 'Synced', status: 'True', reason: 'R', message: '', lastTransitionTime: time };
  const status = { observedGeneration: 1, errors: ['e'], conditions: [{ ...condition, lastUpdateTime: time }] };
  const agentConditions = [{ ...condition, observedGeneration: 1 }];
  const selectors = [{}, { matchLabels: { 'not a key': '?' }, matchExpressions: [{ operator: 'Is', values: [] }] }];
  const options = {
    createOnly: true,
    statusCollectors: ['s'],
    wantSingletonReportedState: true,
    wantMultiWECReportedState: true,
  };
  const id = { group: '', resource: 'configmaps', name: 'a' };
  const entry = { ...id, version: 'v1', resourceVersion: '1', ...options };
  const clause = { apiGroup: '', resources: ['*'], namespaces: ['n'], objectNames: ['a'], ...options };

  test.each<[string, string, object, object]>([
    [
      'BindingPolicy',
      `${CONTROL}/bindingpolicies`,
      {
        clusterSelectors: selectors,
        downsync: [{}, { apiGroup: null }, { ...clause, namespaceSelectors: selectors, objectSelectors: selectors }],
        wantSingletonReportedState: true,
      },
      { ...status, objects: 0, clusters: 2, rollup: { upToDate: 1, pending: 1, failing: 0, unreachable: 0 } },
    ],
    [
      'Binding',
      `${CONTROL}/bindings`,
      {
        destinations: [{ clusterId: 'c' }],
        workload: { clusterScope: [entry], namespaceScope: [{ ...entry, namespace: 'n' }] },
      },
      status,
    ],
    [
      'ManagedCluster',
      '/apis/cluster.open-cluster-management.io/v1/managedclusters',
      {
        hubAcceptsClient: true,
        leaseDurationSeconds: 5,
        managedClusterClientConfigs: [{ url: 'https://member.example', caBundle: 'YQ==' }],
        taints: [{ key: 'k', value: 'v', effect: 'NoSelect', timeAdded: null }],
      },
      { conditions: agentConditions, capacity: { cpu: 2, memory: '1Gi' }, version: { kubernetes: 'v1.34.0' } },
    ],
    [
      'ManifestWork',
      '/apis/work.open-cluster-management.io/v1/namespaces/default/manifestworks',
      {
        deleteOption: {
          propagationPolicy: 'SelectivelyOrphan',
          selectivelyOrphans: { orphaningRules: [id] },
          ttlSecondsAfterFinished: 1,
        },
        executor: { subject: { type: 'ServiceAccount', serviceAccount: { namespace: 'n', name: 'a' } } },
        manifestConfigs: [
          {
            resourceIdentifier: { ...id, namespace: 'n' },
            updateStrategy: {
              type: 'ServerSideApply',
              serverSideApply: {
                force: true,
                fieldManager: 'work-agent-a',
                ignoreFields: [{ condition: 'OnSpokeChange', jsonPaths: ['.data'] }],
              },
            },
            feedbackRules: [{ type: 'JSONPaths', jsonPaths: [{ name: 'a', path: '.a', version: 'v1' }] }],
            conditionRules: [
              { type: 'CEL', condition: 'Done', celExpressions: ['true'], message: 'm', messageExpression: '"m"' },
            ],
          },
        ],
      },
      {
        conditions: agentConditions,
        resourceStatus: { manifests: [{ resourceMeta: { ordinal: 0, ...id }, conditions: agentConditions }] },
      },
    ],
  ])('a %s is stored whole', async (kind, path, spec, status) => {
    const apiVersion = path.split('/').slice(2, 4).join('/');
    await hub.api.create(path, { apiVersion, kind, metadata: { name: 'full' }, spec });
    const stored = await hub.api.patch(`${path}/full/status`, { status });
    expect({ spec: stored.spec, status: stored.status }).toEqual({ spec, status });
  });

  test('a ManagedCluster needs only a name', async () => {
    const cluster = { apiVersion: 'cluster.open-cluster-management.io/v1', kind: 'ManagedCluster' };
    const path = `/apis/${cluster.apiVersion}/managedclusters`;
    expect(await hub.api.create(path, { ...cluster, metadata: { name: 'bare' } })).toMatchObject(cluster);
  });

  test.each([
    [BINDINGS, 'v1alpha1', 'spec.workload.namespaceScope.createOnly', true],
    [BINDINGS, 'v1alpha1', 'status.conditions', true],
    [BINDINGS, 'v1alpha1', 'status.objects', false],
    [BINDINGS, 'v1alpha1', 'spec.workload.clusterScope.namespace', false],
    [POLICIES, 'v1alpha1', 'spec.clusterSelectors.matchLabels.any', true],
    [WORKS, 'v1', 'spec.workload.manifests.any.thing', true],
    [WORKS, 'v1', 'status.conditions.any', false],
    [WORKS, 'v2', 'spec', undefined],
  ])('%s %s keeps %s: %s', async (name, version, path, kept) => {
    expect((await readCrdSchema(client, name, version))?.keeps(path)).toBe(kept);
  });

  const examples = readdirSync(packagePath('k8s', 'examples')).filter((file) => file.endsWith('.yaml'));
  test.each(examples)('the example %s has no unknown field', async (file) => {
    const documents = parseAllDocuments(readFileSync(packagePath('k8s', 'examples', file), 'utf8'));
    expect(documents.length).toBeGreaterThan(0);
    for (const object of documents.map((document) => document.toJS())) {
      const { apiVersion, kind, metadata } = object;
      const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
      const { name: plural } = (await hub.api.get(root)).resources.find((each: Json) => each.kind === kind);
      const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
      expect(await hub.api.create(`${root}${scope}/${plural}?fieldValidation=Strict`, object)).toMatchObject(object);
    }
  });
});
