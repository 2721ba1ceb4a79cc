import { expect, test } from 'vitest';
import { refTo } from '../../../src/api/identity.js';
import { Freshness } from '../../../src/features/status/freshness.js';
import { prepare } from '../../../src/model/work/manifest.js';
import type { Json } from '../../support/api.js';
import { podTemplate } from './return-support.js';

const REF = refTo({ group: 'apps', resource: 'deployments' }, 'shop', 'web');

/** Generation 1 was version 10, and has been observed. Generation 3 has its content again. */
const UNDONE: Json = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { namespace: 'shop', name: 'web', uid: 'uid', generation: 3, resourceVersion: '30' },
  spec: { template: podTemplate('one') },
  status: { observedGeneration: 1 },
};

/** One member, and a clock that the test turns. */
function afterUndoing(start: 'new' | 'edited' = 'edited') {
  const timers: (() => void)[] = [];
  let work: Json;
  let report: Json;
  const transforms = { synced: true, removalsFor: () => ({ paths: [], hash: '' }) };
  const deps: Json = {
    caches: { knownCarriers: () => [work], object: () => 'absent', policyIndex: { overriding: new Set() }, transforms },
    io: { after: (_ms: number, heard: () => void) => timers.push(heard) },
  };
  const freshness = new Freshness(deps, REF, UNDONE, start);
  const scene = {
    timers,
    /** The work gets this hub version, and the member applies and observes it. */
    deliver(image: string, resourceVersion: string) {
      const manifest = prepare({ ...UNDONE, spec: { template: podTemplate(image) } });
      work = { hub: 'hub', cluster: 'east', applied: 'all', entries: [{ ref: REF, manifest, resourceVersion }] };
      const observation = { hash: manifest.hash, generation: 7 };
      report = { cluster: 'east', status: { observedGeneration: 7 }, observation };
    },
    observed: () => freshness.translate(report.status, UNDONE, [report], false).observedGeneration,
    wait: () => timers.splice(0).forEach((ring) => ring()),
  };
  scene.deliver('one', '10');
  return scene;
}

test('an edit that was undone before any work had it is observed after one pause, and no sooner', () => {
  const { observed, timers, wait } = afterUndoing();
  expect([observed(), observed(), timers.length]).toEqual([1, 1, 1]);
  wait();
  expect(observed()).toBe(3);
});

test('an undone edit that lands during the pause holds the generation back until its undoing has landed too', () => {
  const { observed, deliver, wait } = afterUndoing();
  expect(observed()).toBe(1);
  deliver('two', '20');
  wait();
  expect(observed()).toBe(1);
  deliver('one', '30');
  expect(observed()).toBe(3);
});

test('a work that was written for this very generation needs no pause', () => {
  const { observed, deliver, timers } = afterUndoing();
  deliver('one', '30');
  expect([observed(), timers]).toEqual([3, []]);
});

test('an actor that has seen no edit does not pause', () => {
  const { observed, timers } = afterUndoing('new');
  expect([observed(), timers]).toEqual([3, []]);
});
