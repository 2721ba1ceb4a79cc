import { describe, expect, test } from 'vitest';
import { shardOf } from '../../src/model/shard.js';
import type { Json } from '../support/api.js';
import { checkEnd } from './checker.js';
import { RELEASE, SHARD_LABEL, SUSPEND } from './model.js';
import { Story, table } from './story.js';

const RIGHT = String(shardOf('policy', 'a'));

/** Policy `a` has delivered two objects, in a work with this label. */
const delivered = (shard?: string) => (s: Story) => {
  s.policy('a');
  const objects = s.deliver('a', 2);
  s.binding('a', objects);
  s.work('a', objects, { shard });
  return objects;
};

describe('a damaged shard label', () => {
  const startDeleting = (s: Story) => s.edit('BindingPolicy', 'a', { deletionTimestamp: 'now' });
  const finish = (s: Story) => s.step('BindingPolicy', 'a');
  const OVERLOOKED = /^overlooked: .*went before its ManifestWork tokyo\/a/;

  table(delivered(RIGHT), [
    [
      'must not let the policy go before the work',
      (s, all) => [s.work('a', all, { shard: '999' }), startDeleting(s), finish(s)],
      OVERLOOKED,
    ],
    [
      'nor must one that was removed, and has been put back',
      (s, all) => [s.work('a', all), startDeleting(s), s.work('a', all, { shard: RIGHT }), finish(s)],
      OVERLOOKED,
    ],
    [
      'the policy may go after it',
      (s, all) => [s.work('a', all), startDeleting(s), s.step('ManifestWork', 'tokyo/a'), finish(s)],
    ],
    ['a work that was never damaged may have been created late', (s) => [startDeleting(s), finish(s)]],
  ]);

  const ending = (shard: string | undefined, more?: (s: Story) => unknown) => {
    const story = new Story();
    delivered(shard)(story);
    more?.(story);
    return checkEnd(story.replay.state).flatMap(({ text }) => (text.includes('shard label') ? text : []));
  };
  const withAnother = (s: Story) => s.work('b', [], { shard: String(shardOf('policy', 'b')) });

  test.each([undefined, '', `0${RIGHT}`, '256', String(Number(RIGHT) ^ 1)])('%j must not stay', (shard) => {
    expect(ending(shard, withAnother)).toEqual([expect.stringMatching(`tokyo/a is .*, not ${RIGHT}$`)]);
  });

  test('the right one may, as may any while the release runs, and none with a build that labels no work', () => {
    expect([ending(RIGHT), ending('256', (s) => s.note('release-runs', true)), ending(undefined)]).toEqual([
      [],
      [],
      [],
    ]);
  });
});

describe('an upgrade at rest', () => {
  const atRest = (s: Story) => {
    const objects = delivered()(s);
    s.put('WorkStatus', { metadata: { namespace: 'tokyo', name: 'a' } });
    s.note('release-runs', true);
    s.note('at-rest', true);
    return objects;
  };
  const label = (s: Story, kind: string, id: string, more: Json = {}) =>
    s.edit(kind, id, { labels: { ...s.replay.state.get(kind, id)?.metadata.labels, [SHARD_LABEL]: RIGHT }, ...more });
  const labelWork = (s: Story, more?: Json) => label(s, 'ManifestWork', 'tokyo/a', more);

  const labelStatus = (s: Story) =>
    s.put('WorkStatus', { metadata: { namespace: 'tokyo', name: 'a', labels: { [SHARD_LABEL]: RIGHT } } });

  table(atRest, [
    ['may label a work', (s) => labelWork(s)],
    ['and stamp it with its epoch', (s) => labelWork(s, { annotations: { 'bindery.dev/epoch': '7' } })],
    ['may label a WorkStatus', (s) => labelStatus(s)],
    [
      'and take the label off it again',
      (s) => [labelStatus(s), s.put('WorkStatus', { metadata: { namespace: 'tokyo', name: 'a' } })],
    ],
    ['but not off a work', (s, all) => [labelWork(s), s.work('a', all)], /^not silent: .*shard changed/],
    ['must raise no generation', (s) => labelWork(s, { generation: 2 }), /^not silent: .*metadata.generation changed/],
    ['must not write a work twice', (s) => [labelWork(s), labelWork(s)], /^not silent: .*it was written/],
    ["may write a policy's health", (s) => s.policy('a', {}, [{ type: 'Healthy', status: 'True' }])],
    [
      'but no other condition',
      (s) => s.policy('a', {}, [{ type: 'Ready', status: 'True' }]),
      /^not silent: .*conditions/,
    ],
    ['must not label a Binding', (s) => label(s, 'Binding', 'a'), /^not silent: .*Binding a: metadata.labels/],
    [
      'must not write on a member',
      (s, all) => s.copy(all[0], { annotations: { new: 'mark' } }),
      /^not silent: .*Copy .*metadata.annotations.new changed/,
    ],
    [
      'must not make an object anew',
      (s, all) => [s.deleteCopy(all[0]), s.copy(all[0], { uid: 'another' })],
      /^not silent: .*it was deleted/,
      /^deleted: .*lost its UID/,
      /^not silent: .*it was created/,
    ],
    ['binds nothing once it has ended', (s) => [s.note('at-rest', false), labelWork(s, { generation: 2 })]],
  ]);
});

describe('while the release runs', () => {
  const editSuspended = (s: Story, all: Json[]) => {
    s.policy('a', { [SUSPEND]: 'true' }, [{ type: 'Suspended', status: 'True' }]);
    s.work('a', [s.object('a-0', 'a'), all[1]]);
  };
  const releaseRuns = (s: Story) => {
    const objects = delivered()(s);
    s.note('release-runs', true);
    return objects;
  };

  table(releaseRuns, [
    ['its own rules hold', (s, all) => s.work('a', all.slice(1)), /^absent: /],
    ['later ones do not', editSuspended],
    [
      'until its last replica has gone',
      (s, all) => [s.note('release-runs', false), editSuspended(s, all)],
      /^suspended: /,
    ],
  ]);
});

describe('a loss that no replica watched, spread over two policies', () => {
  const opening = (s: Story) => ['a', 'b'].flatMap((name) => (s.policy(name), s.deliver(name, 26)));
  const lose = (s: Story, lost: Json[]) => [
    s.note('unwatched', true),
    s.relabel(lost, 'nobody'),
    s.note('unwatched', false),
  ];
  const removeFirst = (s: Story, all: Json[]) => s.work('a', all.slice(1, 26));
  const message = `kubectl annotate namespace kube-system ${RELEASE}=token`;
  const holdAndRelease = (s: Story) => [
    s.policy('b', {}, [{ type: 'RemovalsHeld', status: 'True', message }]),
    s.put('Namespace', { metadata: { name: 'kube-system', annotations: { [RELEASE]: 'token' } } }),
  ];

  table(opening, [
    [
      'is held although neither has lost over 50',
      (s, all) => [lose(s, all), removeFirst(s, all)],
      /^held: .*a-0 left the works of a with no hold, although 52 objects were lost/,
    ],
    ['need not be if the two together have not', (s, all) => [lose(s, all.slice(0, 50)), removeFirst(s, all)]],
    ['may go once it has been held and released', (s, all) => [lose(s, all), holdAndRelease(s), removeFirst(s, all)]],
  ]);
});
