import { expect, test } from 'vitest';
import { markOf } from '../../../src/model/work/names.js';
import { parseRenderWords, renderWords } from '../../../src/model/work/patch-record.js';
import { chooseWinner, type Contender, type Copy } from '../../../src/stages/render/precedence.js';

const patching = (name: string, priority = 0): Contender => ({ name, priority, isPlain: false });
const plain = (name: string, priority = 0): Contender => ({ name, priority, isPlain: true });
const copy = (binding: string, by?: string): Copy => ({ binding, by: by === undefined ? '' : markOf(by) });

test.each<[string, [Contender, Contender], Copy[] | 'unknown', string]>([
  ['the higher priority wins, whatever the works hold', [patching('a'), plain('z', 1)], 'unknown', 'z priority'],
  ['equals wait for the works', [patching('a'), plain('z')], 'unknown', 'unknown'],
  ['with nothing delivered the name decides', [patching('z'), plain('a')], [], 'a name'],
  ['a patched copy keeps its policy ahead', [plain('a'), patching('z')], [copy('z', 'z')], 'z delivering'],
  ["also when it is in the other's work", [plain('a'), patching('z')], [copy('a', 'z')], 'z delivering'],
  ['a plain copy keeps the plain policy ahead', [patching('a'), plain('z')], [copy('a')], 'z delivering'],
  ['rules that change nothing are delivering too', [patching('a'), patching('z')], [copy('z')], 'z delivering'],
  [
    'two that began at once go by name',
    [patching('z'), patching('a')],
    [copy('z', 'z'), copy('a', 'a')],
    'a delivering',
  ],
  ['and so do two that swapped', [patching('z'), patching('a')], [copy('z', 'a'), copy('a', 'z')], 'a delivering'],
  [
    'a copy that was edited by hand counts for nobody',
    [plain('a'), patching('z')],
    [{ binding: 'a', by: undefined }, copy('z', 'z')],
    'z delivering',
  ],
])('%s', (_promise, contenders, copies, expected) => {
  for (const order of [contenders, contenders.toReversed() as typeof contenders]) {
    const choice = chooseWinner(order, () => copies);
    const loser = choice !== 'unknown' && order.find((each) => each !== choice.winner)!;
    expect(choice === 'unknown' ? choice : `${choice.winner.name} ${choice.why(loser as Contender)}`).toBe(expected);
  }
});

// Works store these words.
test.each([
  [['removals.properties', 'zone'], { hash: 'removals.properties', reads: ['zone'] }],
  [['~by~rules~z', '~zone'], { hash: '', reads: [], patch: { by: 'by', hash: 'rules', reads: ['zone'], at: 35 } }],
  [['.p~~~1', 'a'], { hash: '.p', reads: ['a'], patch: { by: '', hash: '', reads: [], at: 1 } }],
])('the record %j', (words, record) => {
  expect(parseRenderWords(words)).toEqual(record);
  expect(renderWords(record)).toEqual(words);
});
