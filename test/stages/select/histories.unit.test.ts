import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Json } from '../../support/api.js';
import { controlledBy, World } from './world.js';

const GROUPS: Json = {
  namespaces: '',
  configmaps: '',
  pods: '',
  replicasets: 'apps',
  deployments: 'apps',
  clusterroles: 'rbac.authorization.k8s.io',
};
const OWNERS: Json = { pods: 'replicasets', replicasets: 'deployments', configmaps: 'deployments' };
const FLAGS = ['createOnly', 'wantSingletonReportedState', 'wantMultiWECReportedState'];

const one = fc.constantFrom;
const some = <T>(item: fc.Arbitrary<T>) => fc.array(item, { maxLength: 2 });
const seldom = <T>(item: fc.Arbitrary<T>) => fc.oneof(fc.constant(undefined), item);
const [key, value, name, namespace] = [one('k', 'l'), one('1', '2'), one('a', 'b'), one('x', 'y')];
const labels = fc.dictionary(key, value, { maxKeys: 2 });
const expression = fc.oneof(
  fc.record({ key, operator: one('In', 'NotIn'), values: fc.array(value, { minLength: 1, maxLength: 2 }) }),
  fc.record({ key, operator: one('Exists', 'DoesNotExist') }),
);
const selectors = some(fc.oneof(fc.record({ matchLabels: labels }), fc.record({ matchExpressions: some(expression) })));
const clause = fc
  .record({
    type: one<Json>(
      { resources: ['*'] },
      { apiGroup: null, resources: ['*'] },
      { apiGroup: '' },
      { apiGroup: 'apps' },
      { resources: ['pods', 'deployments'] },
      { resources: ['configmaps', 'replicasets', 'clusterroles'] },
    ),
    namespaces: seldom(some(one('x', 'y', '*'))),
    namespaceSelectors: seldom(selectors),
    objectSelectors: seldom(selectors),
    objectNames: seldom(some(one('a', 'b', '*'))),
    statusCollectors: some(one('c', 'd')),
    ...Object.fromEntries(FLAGS.map((flag) => [flag, fc.boolean()])),
  })
  .map(({ type, ...rest }) => ({ ...type, ...rest }));
const spec = fc.record({ clusterSelectors: selectors, downsync: fc.array(clause, { minLength: 1, maxLength: 3 }) });
const action = one('put', 'put', 'put', 'recreate', 'delete');
const workload = one('configmaps', 'pods', 'replicasets', 'deployments');
const step = fc.oneof(
  { weight: 8, arbitrary: fc.record({ action, resource: workload, namespace, name, labels, owner: seldom(name) }) },
  { weight: 3, arbitrary: fc.record({ action, resource: one('namespaces'), name: namespace, labels }) },
  { weight: 2, arbitrary: fc.record({ action, resource: one('clusters', 'clusterroles'), name, labels }) },
  { weight: 1, arbitrary: fc.record({ action, resource: one('policies'), name, spec }) },
  { weight: 3, arbitrary: fc.record({ judgements: one(1, 3, Infinity, Infinity) }) },
);

const idOf = ({ resource, namespace = '', name }: Json) => `${resource}/${namespace}/${name}`;

function matches({ matchLabels = {}, matchExpressions = [] }: Json, on: Json): boolean {
  const holds = ({ key, operator, values }: Json) =>
    ({
      In: values?.includes(on[key]),
      NotIn: !values?.includes(on[key]),
      Exists: key in on,
      DoesNotExist: !(key in on),
    })[operator as string];
  return Object.keys(matchLabels).every((key) => on[key] === matchLabels[key]) && matchExpressions.every(holds);
}

/** Tests everything against everything, from nothing but the present state. */
function resolveNaively(state: Map<string, Json>, { clusterSelectors, downsync }: Json) {
  const lists = (list: Json, item: string) => !list?.length || list.includes('*') || list.includes(item);
  const takesType = (of: Json, resource: string) =>
    (of.apiGroup ?? GROUPS[resource]) === GROUPS[resource] && lists(of.resources, resource);
  const passesNamespace = (selector: Json, object: Json) => {
    const home = state.get(idOf({ resource: 'namespaces', name: object.namespace }));
    const isEmpty = Object.keys(selector.matchLabels ?? selector.matchExpressions).length === 0;
    return isEmpty || (home !== undefined && matches(selector, home.labels));
  };
  // While a Namespace has not been seen, a clause that reads its labels could go either way.
  const clausesFor = (object: Json, orMight = false): Json[] =>
    downsync.filter(
      (of: Json) =>
        takesType(of, object.resource) &&
        lists(of.namespaces, object.namespace ?? '') &&
        lists(of.objectNames, object.name) &&
        (!of.objectSelectors?.length || of.objectSelectors.some((each: Json) => matches(each, object.labels))) &&
        (!of.namespaceSelectors?.length ||
          of.namespaceSelectors.some((each: Json) => passesNamespace(each, object)) ||
          (orMight && object.namespace && !state.has(idOf({ resource: 'namespaces', name: object.namespace })))),
    );
  const takes = (resource: string) => downsync.some((of: Json) => takesType(of, resource));
  const isLeftToOwner = (object: Json): boolean => {
    const [reference] = object.ownerReferences ?? [];
    const resource = OWNERS[object.resource];
    const matters = takes(resource) || (resource === 'replicasets' && takes('pods') && takes('deployments'));
    if (!reference || !matters) return false;
    const owner = state.get(idOf({ ...object, resource, name: reference.name }));
    return owner?.uid !== reference.uid || clausesFor(owner, true).length > 0 || isLeftToOwner(owner);
  };

  const entries: Json = {};
  for (const object of state.values()) {
    const clauses = object.resource in GROUPS ? clausesFor(object) : [];
    if (clauses.length === 0) continue;
    if (isLeftToOwner(object) && !clauses.some((of) => of.objectNames?.includes(object.name))) continue;
    const collectors = ['c', 'd'].filter((each) => clauses.some((of) => of.statusCollectors.includes(each)));
    const flags = FLAGS.filter((flag) => clausesFor(object, flag === 'createOnly').some((of) => of[flag]));
    entries[idOf(object)] = {
      resourceVersion: object.resourceVersion,
      ...Object.fromEntries(flags.map((flag) => [flag, true])),
      ...(collectors.length > 0 && { statusCollectors: collectors }),
    };
  }
  const clusters = [...state.values()].filter(
    (of) => of.resource === 'clusters' && clusterSelectors.some((each: Json) => matches(each, of.labels)),
  );
  return { entries, clusters: clusters.map((cluster) => cluster.name).sort() };
}

test('the indexed, incremental resolver agrees with a naive one over any history', () => {
  let selectedInAll = 0;
  const play = (steps: Json[]) => {
    const world = new World();
    const state = new Map<string, Json>();
    for (const { action, judgements, resource, spec, owner: ownerName, ...given } of steps) {
      if (judgements !== undefined) {
        world.turn(judgements);
        for (const [name, { entries, destinations }] of judgements === Infinity ? world.selections : []) {
          const policy = state.get(idOf({ resource: 'policies', name }));
          const found = [...entries.values()].map(({ object, modulation }) => [
            idOf(object),
            { resourceVersion: object.resourceVersion, ...modulation },
          ]);
          expect({ entries: Object.fromEntries(found), clusters: [...destinations.keys()].sort() }).toEqual(
            resolveNaively(state, policy?.spec ?? { clusterSelectors: [], downsync: [] }),
          );
          selectedInAll += found.length;
        }
        continue;
      }
      const id = idOf({ resource, ...given });
      const old = state.get(id);
      if (action === 'delete') {
        if (state.delete(id)) world.put(resource, old, { deleted: true });
        continue;
      }
      const owner = state.get(idOf({ ...given, resource: OWNERS[resource], name: ownerName }));
      const metadata = {
        ...given,
        ...(old && action === 'put' && { uid: old.uid }),
        ...(owner && controlledBy(owner.resource, owner)),
      };
      state.set(id, { resource, spec, ...world.put(resource, metadata, { spec }) });
    }
  };
  fc.assert(
    fc.property(spec, fc.array(step, { maxLength: 120, size: 'max' }), (first, steps) =>
      play([{ action: 'put', resource: 'policies', name: 'a', spec: first }, ...steps, { judgements: Infinity }]),
    ),
    { seed: 20_260_101, numRuns: 150 },
  );
  expect(selectedInAll).toBeGreaterThan(750);
});
