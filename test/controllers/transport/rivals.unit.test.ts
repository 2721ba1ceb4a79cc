import { expect, test } from 'vitest';
import { BINDING_LABEL, OBJECTS, OVERRIDES_ANNOTATION, PRIORITY, WDS_LABEL } from '../../../src/api/marks.js';
import { Customiser } from '../../../src/controllers/transport/customiser.js';
import { strategyMarks } from '../../../src/model/policy/strategies.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { markOf } from '../../../src/model/work/names.js';
import { renderedAt, renderWords } from '../../../src/model/work/patch-record.js';
import { wantedBy } from '../../../src/stages/pack/release.js';
import { Fleet, refOf } from '../../features/fleet.js';
import type { Json } from '../../support/api.js';

const PATCHING = { [OVERRIDES_ANNOTATION]: 'sites' };
const SUSPENDED = { 'bindery.dev/suspend': 'true' };
const deletionTimestamp = '2025-01-01T00:00:00Z';
const bodyWith = (site: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'x', namespace: 'ns' },
  data: { site },
});

/** Policy `a` has patched ConfigMap `x` for cluster `c`, at the time `at`. */
function patched(at = 1) {
  const fleet = new Fleet();
  const { caches } = fleet;
  caches.transforms.synced = caches.overrides.synced = true;
  const jsonPatch = [{ op: 'replace', path: '/data/site', value: 'c' }];
  const rules = [{ clusterSelectors: [{ matchLabels: { env: 'c' } }], jsonPatch }];
  fleet.put(caches.overrides, { name: 'sites' }, { spec: { rules } });
  fleet.policy('a', { annotations: PATCHING });
  const object = fleet.object('ConfigMap', 'x');
  const words = renderWords({ hash: '', reads: [], patch: { by: markOf('a'), hash: 'rules', reads: [], at } });
  const record = ['configmaps', object.uid, object.resourceVersion, ...words];
  const annotations = { [OBJECTS]: JSON.stringify({ [manifestOf(bodyWith('c')).hash]: record }) };
  const labels = { [BINDING_LABEL]: 'a', [WDS_LABEL]: fleet.settings.wdsName };
  const spec = { workload: { manifests: [bodyWith('c')] } };
  fleet.put(caches.works, { name: 'a', namespace: 'c', labels, annotations }, { spec });

  /** What the policy's transport actor makes of the object, while its last decision still has it on the cluster. */
  const renderAs = (name: string): Json => {
    const io = { after: () => () => undefined, watch: () => () => undefined };
    const policy = () => caches.policy(name);
    const customiser = new Customiser({ caches, name, io } as Json, {} as Json, policy, () => undefined);
    const stored = caches.works.inMailbox(name, 'c')[0]?.entries[0];
    const request: Json = { selected: { object }, cluster: 'c', stored };
    const inputs = customiser.inputsFor(request);
    const content = inputs === 'blocked' ? inputs : customiser.render(request, manifestOf(bodyWith('hub')), inputs);
    if (content === 'blocked') return { problems: customiser.obstacles.messages() };
    return { site: JSON.parse(content.manifest.text).data.site, at: renderedAt(content) };
  };
  return { fleet, caches, object, renderAs };
}

test.each([
  ['its type', (fleet: Fleet) => fleet.cacheOf('ConfigMap')],
  ['the namespaces', (fleet: Fleet) => fleet.caches.namespaces],
])('an object is not taken for unwanted by a frozen policy while %s cannot be read', (_what, cacheIn) => {
  const fleet = new Fleet();
  fleet.policy('heir', { annotations: { [OVERRIDES_ANNOTATION]: '' } });
  if (cacheIn(fleet) === fleet.caches.namespaces) fleet.object('ConfigMap', 'x');
  cacheIn(fleet).synced = false;
  expect(wantedBy(fleet.caches, 'deleted', refOf('ConfigMap', 'x'), 'c')).not.toEqual([]);
});

const KEPT = { problems: [expect.stringContaining('as policy a renders it, which it cannot do')] };
test.each<[string, { policy?: Json; orphaned?: boolean; annotations?: Json; rival?: Json }, Json]>([
  ['stays while its policy is being orphaned', { policy: { finalizers: ['orphan'] } }, KEPT],
  ['stays once the Binding has lost its owner', { policy: { finalizers: ['orphan'] }, orphaned: true }, KEPT],
  ['stays once only the Binding is left', { orphaned: true }, KEPT],
  ['stays while its policy is deleted but suspended', { policy: {}, annotations: SUSPENDED }, KEPT],
  [
    'keeps its priority while it is being orphaned',
    { policy: { finalizers: ['orphan'] }, annotations: { [PRIORITY]: '2' }, rival: { [PRIORITY]: '1' } },
    KEPT,
  ],
  [
    'keeps its priority afterwards',
    { orphaned: true, annotations: { [PRIORITY]: '2' }, rival: { [PRIORITY]: '1' } },
    KEPT,
  ],
  ['yields to a higher priority', { orphaned: true, rival: { [PRIORITY]: '1' } }, { site: 'hub' }],
  ['goes if its policy is simply deleted', { policy: {} }, { site: 'hub' }],
])("beside a plain policy, a deleted policy's patch %s", (_promise, given, expected) => {
  const { fleet, caches, object, renderAs } = patched();
  const annotations = { ...PATCHING, ...given.annotations };
  fleet.policy('a', { annotations });
  fleet.policy('b', { annotations: given.rival });
  if (given.orphaned) {
    const marks = JSON.parse(JSON.stringify(strategyMarks({ metadata: { annotations } })));
    const workload = { namespaceScope: [object] };
    fleet.put(
      caches.bindings,
      { name: 'a', annotations: marks },
      { spec: { workload, destinations: [{ clusterId: 'c' }] } },
    );
  }
  fleet.put(caches.policies, { name: 'a', annotations, deletionTimestamp, ...given.policy }, {}, !given.policy);
  expect(renderAs('b')).toMatchObject(expected);
});

test.each([
  ['a plain policy, once the other is narrowed', { env: 'other' }, {}],
  ['a policy of higher priority', {}, { [PRIORITY]: '1' }],
])(
  "a suspended policy's copy, from a clock that is ahead, is older than that of %s",
  (_whose, narrowed, annotations) => {
    const ahead = Date.now() + 3_600_000;
    const { fleet, renderAs } = patched(ahead);
    fleet.policy('a', { ...narrowed, annotations: { ...PATCHING, ...SUSPENDED } });
    fleet.policy('b', { annotations });
    expect(renderAs('b')).toEqual({ site: 'hub', at: ahead + 1 });
  },
);

test('an object does not go unpatched to a cluster that has just left both the rule and the policy', () => {
  const { fleet, caches, renderAs } = patched();
  expect(renderAs('a')).toMatchObject({ site: 'c' });
  fleet.put(caches.clusters, { name: 'c', labels: {} });
  expect(renderAs('a')).toEqual({ problems: [] });
});
