import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tableOf } from '../../../cluster/console/table.js';
import { pack, unpack } from '../../../cluster/console/wire.js';
import { stateOfCondition } from '../../../cluster/console/words.js';

test('cells come out as they were packed, and never take more room', () => {
  const rows = fc.string({ unit: fc.constantFrom('u', 'p', 'f', 'x', '-', 'u'.repeat(12)) });
  fc.assert(
    fc.property(rows, (letters) => {
      expect(unpack(pack(letters))).toBe(letters);
      expect(pack(letters).length).toBeLessThanOrEqual(letters.length);
    }),
    { seed: 1 },
  );
});

test('rows go from failing to up to date, and errors and conditions count as problems', () => {
  const row = (name: string, cells: string, more = {}) => ({ name, cells, objects: 1, errors: 0, flags: [], ...more });
  const worstFirst = [
    row('errors', '2u', { errors: 1 }),
    row('failing', 'xf'),
    row('ill', '2u', { health: 'hf' }),
    row('unreachable', 'px'),
    row('suspended', '2u', { flags: ['Suspended'] }),
    row('pending', 'up'),
    row('starting', '2u', { health: 'ph' }),
    row('nowhere', '2-'),
    row('fine', 'u-'),
  ];
  const items = worstFirst.toSorted((a, b) => a.name.localeCompare(b.name));
  const grid = { wds: '', clusters: ['a', 'b'], items, partial: false, warnings: [] };
  const { rows, columns } = tableOf(grid, { policies: '', clusters: '', state: undefined });
  expect(rows.map(({ name }) => name)).toEqual(worstFirst.map(({ name }) => name));
  expect(columns.map(({ name }) => name)).toEqual(['b', 'a']);
});

test.each([
  ['Ready', 'False', 'ApplyFailed', 'failing'],
  ['StatusReturned', 'True', 'Returning', 'upToDate'],
  ['StatusReturned', 'False', 'SingletonCount', 'pending'],
  ['StatusCollectorsAvailable', 'True', 'CollectorsFound', 'upToDate'],
  ['Healthy', 'True', 'Healthy', 'upToDate'],
  ['Healthy', 'False', 'Failed', 'unhealthy'],
  ['Healthy', 'Unknown', 'ProfileFailed', 'healthUnknown'],
  ['InScope', 'False', 'RestrictedToNamespace', 'pending'],
  ['RemovalsHeld', 'True', 'Flag', 'pending'],
  ['RemovalsHeld', 'False', 'Released', 'none'],
])('the condition %s=%s (%s) is marked as %s', (type, status, reason, state) => {
  expect(stateOfCondition({ type, status, reason, message: '', lastTransitionTime: '' })).toBe(state);
});
