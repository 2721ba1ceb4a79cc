import fc from 'fast-check';
import { expect, test } from 'vitest';
import { refTo } from '../../../src/api/identity.js';
import type { ObjectInfo } from '../../../src/model/object-info.js';
import { Clause } from '../../../src/model/policy/clause.js';
import { reasonAbout, whyNotCluster } from '../../../src/tools/query/explain/reasons.js';
import { resolveType } from '../../../src/tools/query/explain/resolve-type.js';
import { controlledBy, typeOf, World } from '../../stages/select/world.js';
import type { Json } from '../../support/api.js';

function reasonsFor(world: World, resource: string, metadata: Json, spec: Json) {
  const { hub } = world;
  world.put(resource, metadata);
  world.put('policies', { name: 'p' }, { spec });
  const object = hub.object(refTo(typeOf(resource), metadata.namespace, metadata.name)) as ObjectInfo;
  const { reasons } = reasonAbout(hub.policies.items.get('p')!, hub.policy('p'), object, hub);
  return { object, reasons };
}

const where = (key: string, operator: string, values?: string[]) => ({ matchExpressions: [{ key, operator, values }] });
const labelled = (...objectSelectors: Json[]) => ({ objectSelectors });

test.each<[Json, string]>([
  [labelled({ matchLabels: { app: 'Web' } }), 'label app is web, the selector wants Web'],
  [labelled({ matchLabels: { app: 'web', tier: 'a' } }), 'label tier is not set, the selector wants a'],
  [
    labelled({ matchLabels: { a: '1', b: '2' } }, where('app', 'In', ['x', 'y'])),
    'label app is web, the selector wants one of x, y',
  ],
  [labelled(where('app', 'NotIn', ['web'])), 'label app is web, the selector rules out web'],
  [labelled(where('constructor', 'Exists')), 'label constructor is not set, the selector wants it set'],
  [labelled(where('app', 'DoesNotExist')), 'label app is web, the selector wants it not set'],
  [{ apiGroup: 'apps' }, 'its API group is "", the clause wants "apps"'],
  [{ resources: ['secrets'] }, 'its resource is configmaps, the clause wants secrets'],
  [{ namespaces: ['lab'] }, 'its namespace is shop, the clause wants lab'],
  [{ objectNames: ['b', 'c'] }, 'its name is a, the clause wants one of b, c'],
  [
    { namespaceSelectors: [{ matchLabels: { env: 'test' } }] },
    'on namespace shop, label env is prod, the selector wants test',
  ],
])('the nearest clause %j fails because %s', (clause, reason) => {
  const world = new World();
  world.put('namespaces', { name: 'shop', labels: { env: 'prod' } });
  const metadata = { namespace: 'shop', name: 'a', labels: { app: 'web' } };
  const downsync = [{ resources: ['pods'], objectNames: ['far'] }, clause];
  expect(reasonsFor(world, 'configmaps', metadata, { downsync }).reasons).toEqual([`spec.downsync[1]: ${reason}`]);
});

test('reasons and verdicts agree, for any policy, object, owner and cluster', () => {
  const some = <T>(...values: T[]) => fc.option(fc.subarray(values, { maxLength: 2 }), { nil: undefined, freq: 2 });
  const labels = fc.dictionary(fc.constantFrom('a', 'b'), fc.constantFrom('1', '2', ''), { noNullPrototype: true });
  const expression = fc.record({
    key: fc.constantFrom('a', 'b'),
    operator: fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist', 'in'),
    values: some('1', '2'),
  });
  const selector = fc.record(
    { matchLabels: labels, matchExpressions: fc.array(expression, { maxLength: 1 }) },
    { requiredKeys: [] },
  );
  const selectors = fc.option(fc.array(selector, { maxLength: 2 }), { nil: undefined, freq: 2 });
  const clause = fc.record({
    apiGroup: fc.constantFrom(undefined, undefined, undefined, '', 'apps'),
    resources: some('*', 'configmaps', 'deployments', 'configmap', 'leases'),
    namespaces: some('shop', 'lab', 'No Such', '*'),
    objectNames: some('x', 'kube-root-ca.crt', 'y*', '*'),
    objectSelectors: selectors,
    namespaceSelectors: selectors,
  });
  const situation = fc.record({
    downsync: fc.array(clause, { maxLength: 3 }),
    clusterSelectors: selectors,
    resource: fc.constantFrom('configmaps', 'configmaps', 'configmaps', 'clusterroles', 'leases'),
    namespace: fc.constantFrom('shop', 'shop', 'shop', 'unseen', 'bindery-system'),
    name: fc.constantFrom('x', 'z', 'kube-root-ca.crt'),
    owner: fc.constantFrom('none', 'present', 'missing'),
    terminating: fc.constantFrom(false, false, false, false, true),
    labels: fc.tuple(labels, labels, labels),
  });
  const seen = new Set<string>();
  const agree = fc.property(situation, ({ downsync, clusterSelectors, resource, name, ...given }) => {
    const world = new World();
    const { hub } = world;
    const namespace = resource === 'clusterroles' ? '' : given.namespace;
    world.put('namespaces', { name: 'shop', labels: given.labels[0] });
    world.put('clusters', { name: 'east', labels: given.labels[0] });
    const owner = world.put('deployments', { namespace, name: 'owner', labels: given.labels[1] });
    const metadata = {
      namespace,
      name,
      labels: given.labels[2],
      deletionTimestamp: given.terminating ? '2025-01-01T00:00:00Z' : undefined,
      ...(given.owner === 'none'
        ? {}
        : controlledBy('deployments', given.owner === 'present' ? owner : { name: 'gone', uid: '0' })),
    };
    const { object, reasons } = reasonsFor(world, resource, metadata, { downsync, clusterSelectors });

    for (const spec of downsync) {
      const compiled = new Clause(spec, 'clause', hub.catalog);
      expect(compiled.whyNot(object, hub).length === 0).toBe(compiled.matchObject(object, hub) === 'yes');
    }
    const { verdict } = hub.policy('p').matchObject(object, hub);
    expect(reasons).not.toEqual([]);
    expect(reasons.every((reason) => reason.endsWith(' matches'))).toBe(verdict === 'yes');
    const ofOwner = /its owner \S+ \S+ is (missing|selected too)/.exec(reasons.join())?.[1];
    if (ofOwner)
      expect([given.owner, verdict === 'no']).toEqual(ofOwner === 'missing' ? ['missing', false] : ['present', true]);
    if (verdict === 'no') expect(reasons.join()).not.toMatch(/cannot be told/);
    const onCluster = whyNotCluster(hub.policies.items.get('p')!, 'east', hub);
    expect(onCluster.length === 0).toBe(hub.policy('p').matchCluster('east', hub) === 'yes');
    seen.add(ofOwner ?? verdict);
  });
  fc.assert(agree, { seed: 6, numRuns: 700 });
  expect([...seen].sort()).toEqual(['broken', 'missing', 'no', 'selected too', 'unknown', 'yes']);
});

test.each(['deploy', 'Deployment', 'deployments', 'deploy.apps', 'Deployment.apps', 'deployments.v1.apps'])(
  '%s names Deployments',
  (text) => expect(resolveType(new World().hub.catalog, text).resource).toBe('deployments'),
);

test('a type that is not served is told from one whose group does not answer', () => {
  expect(() => resolveType(new World().hub.catalog, 'deploymnt')).toThrow(/no type.*Did you mean "deployments.apps"/);
  const { catalog } = new World({ failedGroups: ['example.com'] }).hub;
  expect(() => resolveType(catalog, 'widgets.example.com')).toThrow(/not known.*example.com does not answer/);
});
