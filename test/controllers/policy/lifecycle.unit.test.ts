import { describe, expect, test } from 'vitest';
import { BINDING_FINALIZER, POLICY_FINALIZER } from '../../../src/api/marks.js';
import { nextBindingStep, nextPolicyStep } from '../../../src/controllers/policy/lifecycle.js';

/** The policy has gone or is going, and so have its works. */
const FACTS = { source: 'none', orphans: false, writesBindings: true, delivers: true, worksGone: true };
const deletionTimestamp = '2030-01-01T00:00:00Z';

describe('a Binding', () => {
  const live = { finalizers: [BINDING_FINALIZER] };
  const going = { ...live, deletionTimestamp };
  test.each([
    ['is deleted once its policy and its works have gone', live, {}, 'confirmAndDelete'],
    ['stays while a work is left', live, { worksGone: false }, 'none'],
    ['stays while removals are held', live, { held: true }, 'waitForGate'],
    ['tells of the hold before its works have gone', live, { held: true, worksGone: false }, 'waitForGate'],
    ['stays while its policy lives', live, { source: 'policy' }, 'none'],
    ['stays while its policy is frozen', live, { source: 'frozen' }, 'none'],
    ['is left to the controller that wrote it', live, { writesBindings: false }, 'none'],
    [
      'is kept for another transport if its objects are to stay',
      live,
      { orphans: true, delivers: false },
      'removeOwner',
    ],
    ['is not kept for Bindery, whose works say that they stay', live, { orphans: true }, 'confirmAndDelete'],
    ['gets a finalizer if it was written by hand', {}, { source: 'binding' }, 'addFinalizer'],
    ['gets it once', live, { source: 'binding' }, 'none'],
    ['gets none if another transport delivers it', {}, { source: 'binding', delivers: false }, 'none'],
    ['is let go when its works have gone', going, {}, 'removeFinalizer'],
    ['is not let go before, unless its CRD goes', going, { worksGone: false }, 'removeFinalizerIfCrdLost'],
    ['nor while it is still what is delivered', going, { source: 'binding' }, 'removeFinalizerIfCrdLost'],
    [
      'is let go at once if its policy will write it again',
      going,
      { source: 'policy', worksGone: false },
      'removeFinalizer',
    ],
    ['is never let go for another transport', going, { delivers: false }, 'none'],
    ['is let go once', { deletionTimestamp }, {}, 'none'],
  ])('%s', (_promise, metadata, facts, step) => {
    expect(nextBindingStep(metadata as never, { ...FACTS, held: false, ...facts } as never)).toBe(step);
  });
});

describe('a policy', () => {
  const live = { finalizers: [POLICY_FINALIZER] };
  const going = { ...live, deletionTimestamp };
  test.each([
    ['gets a finalizer', {}, { source: 'policy' }, 'addFinalizer'],
    ['keeps it while it lives', live, {}, 'none'],
    ['goes after its works and its Binding, if a read agrees', going, {}, 'removeFinalizerIfNoBinding'],
    ['waits for its works', going, { worksGone: false }, 'removeFinalizerIfCrdLost'],
    ['waits for its Binding to be deleted', going, { binding: 'live' }, 'removeFinalizerIfCrdLost'],
    ['waits for its Binding to go', going, { binding: 'going' }, 'removeFinalizerIfCrdLost'],
    ['waits while it is frozen', going, { source: 'frozen' }, 'removeFinalizerIfCrdLost'],
    ['does not go with its CRD under another transport', going, { binding: 'live', delivers: false }, 'none'],
    [
      'goes once its Binding stands alone',
      going,
      { source: 'binding', binding: 'live', worksGone: false },
      'removeFinalizerIfNoBinding',
    ],
    [
      'but not if that Binding is going too',
      going,
      { source: 'binding', binding: 'going' },
      'removeFinalizerIfCrdLost',
    ],
    ['gets no finalizer while it is deleted', { deletionTimestamp }, {}, 'none'],
  ])('%s', (_promise, metadata, facts, step) => {
    expect(nextPolicyStep(metadata as never, { ...FACTS, binding: 'gone', ...facts } as never)).toBe(step);
  });
});
