import { expect, test } from 'vitest';
import { CollectorCache, CombinedCache } from '../../../src/features/status/caches.js';
import { StatusIndex } from '../../../src/features/status/status-index.js';
import { routeChanges } from '../../../src/features/status/status-router.js';
import { Fleet } from '../fleet.js';

test.each([
  ['is watched, even while no indexer runs, if a Binding asks for its status', true, ['configmaps']],
  ['is not watched if no Binding asks for its status', false, []],
])('a type that no policy selects %s', (_, wantSingletonReportedState, expected) => {
  const { caches, wds } = new Fleet();
  const index = new StatusIndex();
  const nobody = { send: () => undefined, sync: () => undefined };
  const sources = { caches, index, collectors: new CollectorCache(wds), combined: new CombinedCache(wds) };
  routeChanges(sources, { objects: nobody, reporters: nobody });
  let watched: string[] = [];
  caches.on('types', () => (watched = [...index.retainedTypes]));

  const entry = { group: '', version: 'v1', resource: 'configmaps', namespace: 'ns', name: 'a' };
  const spec = { workload: { namespaceScope: [{ ...entry, wantSingletonReportedState }] } };
  const binding = caches.bindings.source.slim({
    metadata: { name: 'old', uid: 'u', resourceVersion: '5' },
    spec,
  } as never);
  Array.from(caches.bindings.replace([binding], { resourceVersion: '5', startedAt: performance.now() }));
  expect(watched).toEqual(expected);
});
