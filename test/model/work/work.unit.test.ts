import { expect, test } from 'vitest';
import { Catalog } from '../../../src/model/catalog.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { parseWork } from '../../../src/model/work/work.js';

const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace: 'shop', name: 'once' } };
const inventoryOf = (had: string) => JSON.stringify([['batch/v1', 'Job', 'shop', 'once', 0, had]]);

test.each([
  ['once the member has had this very Job', inventoryOf('new'), 'all'],
  ['not while the member has the earlier Job of its name', inventoryOf('old'), new Set()],
  ["on a pull member, at its agent's word", undefined, 'all'],
])('a Job counts as applied %s', (_when, inventory, applied) => {
  const annotations = {
    'bindery.dev/objects': JSON.stringify({ [manifestOf(job).hash]: ['jobs', 'new', '7'] }),
    ...(inventory && { 'bindery.dev/inventory': inventory }),
  };
  const work = {
    apiVersion: 'work.open-cluster-management.io/v1',
    kind: 'ManifestWork',
    metadata: { name: 'w', uid: 'w', resourceVersion: '9', generation: 1, annotations },
    spec: { workload: { manifests: [job] } },
    status: { conditions: [{ type: 'Applied', status: 'True', observedGeneration: 1 }] },
  };
  expect(parseWork(work, new Catalog({ types: [], failedGroups: new Map() }, undefined)).applied).toEqual(applied);
});
