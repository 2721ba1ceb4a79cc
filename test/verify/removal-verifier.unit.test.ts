import { expect, test } from 'vitest';
import { nextRemovalStep } from '../../src/verify/removal-verifier.js';

test.each([
  ['a removal begins with the mark', false, 'unasked', 'mark'],
  ['the reads begin once the mark is stored', true, 'unasked', 'confirm'],
  ['nothing goes while they are under way', true, 'pending', 'wait'],
  ['nothing goes if they cannot tell', true, 'undecided', 'wait'],
  ['what is marked and confirmed is removed', true, 'go', 'remove'],
  ['a confirmation is void once the mark was cleared', false, 'go', 'mark'],
  ['so are reads that are under way', false, 'pending', 'mark'],
  ['and reads that could not tell', false, 'undecided', 'mark'],
  ['what is still wanted loses its mark', true, 'stay', 'keep'],
  ['and is not marked again', false, 'stay', 'keep'],
] as const)('%s', (_promise, marked, state, step) => {
  expect(nextRemovalStep(marked, state)).toBe(step);
});
