import { expect, test } from 'vitest';
import type { Json } from '../support/api.js';
import { staleRenderings } from './override-checker.js';
import { EDITION, FOR_CLUSTER, FOR_ZONE, PATCHED, STAMP, stampRules } from './override-model.js';
import { Story, table } from './story.js';

function rendered(object: Json, edition: number, { cluster = 'tokyo', zone = 'east' } = {}) {
  const annotations = { [FOR_CLUSTER]: cluster, [FOR_ZONE]: zone, [EDITION]: String(edition) };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

function opening(story: Story): Json {
  story.edit('ManagedCluster', 'tokyo', { labels: { zone: 'east' } });
  story.policy('a');
  story.object('x', 'a');
  story.edit('ConfigMap', 'web/x', { labels: { app: 'a', [PATCHED]: 'yes' } });
  const object = story.replay.state.get('ConfigMap', 'web/x');
  story.work('a', [rendered(object, 2)]);
  story.copy(rendered(object, 2));
  return object;
}

table(opening, [
  [
    'a later edition may come, and a zone that the cluster has left',
    (story, x) => {
      story.edit('ManagedCluster', 'tokyo', { labels: { zone: 'west' } });
      story.work('a', [rendered(x, 3)]);
      story.copy(rendered(x, 3));
    },
  ],
  ['a work never holds the object unpatched', (story, x) => story.work('a', [x]), /^unpatched: .*ManifestWork/],
  ['nor does a member', (story, x) => story.copy(x), /^unpatched: .*on member/],
  [
    "a work never holds another cluster's rendering",
    (story, x) => story.work('a', [rendered(x, 2, { cluster: 'paris' })]),
    /^misrendered: .*made for paris/,
  ],
  [
    'a member never holds that of a zone that it has not been in',
    (story, x) => story.copy(rendered(x, 2, { zone: 'west' })),
    /^misrendered: .*on member.*zone west/,
  ],
  ['a work does not go back an edition', (story, x) => story.work('a', [rendered(x, 1)]), /^went back: .*edition 2/],
  [
    'a member does not go back while some work has its edition',
    (story, x) => {
      story.work('b', [rendered(x, 1)]);
      story.copy(rendered(x, 1));
    },
    /^went back: .*on member/,
  ],
]);

test('at rest every copy is of the present edition and zone', () => {
  const story = new Story();
  opening(story);
  story.put('Override', { metadata: { name: STAMP }, spec: { rules: stampRules(2) } });
  expect(staleRenderings(story.replay.state)).toEqual([]);
  story.put('Override', { metadata: { name: STAMP }, spec: { rules: stampRules(3) } });
  expect(staleRenderings(story.replay.state)).toHaveLength(2);
});
