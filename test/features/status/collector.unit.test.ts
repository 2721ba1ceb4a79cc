import { describe, expect, test } from 'vitest';
import { Collector } from '../../../src/features/status/collect/collector.js';
import type { Json } from '../../support/api.js';
import { collect, input, range, select } from './collect-support.js';

const plain = (cell: Json) => cell.float ?? cell.string ?? cell.bool ?? cell.array ?? cell.object ?? null;
const table = (result: Json) => result.rows?.map((row: Json) => row.columns.map(plain));
const cell = (def: string, status = {}) => collect(select(def), { a: status }).rows?.[0]?.columns[0];
const failure = (def: string, status = {}) => collect(select(def), { a: status }).rowErrors?.[0]?.error;
const count = { name: 'n', type: 'COUNT' };
const statistics = ['SUM', 'AVG', 'MIN', 'MAX'].map((type) => ({ name: type, type, subject: 'returned.status.n' }));

describe('results', () => {
  test('a silent cluster is a row, with null and an error where it has no value', () => {
    expect(collect(select('inventory.name', 'returned.status.n'), { b: {}, a: { n: 2 } })).toStrictEqual({
      name: 'c',
      columnNames: ['c0', 'c1'],
      rows: [
        {
          columns: [
            { type: 'String', string: 'a' },
            { type: 'Number', float: '2' },
          ],
        },
        { columns: [{ type: 'String', string: 'b' }, { type: 'Null' }] },
      ],
      rowErrors: [{ wec: { clusterId: 'b' }, columnName: 'c1', error: 'field not found: n' }],
    });
  });

  test('a filter keeps true, drops false and null, and reports anything else', () => {
    const spec = { ...select('inventory.name'), filter: 'returned.status.ok' };
    const result = collect(spec, { a: { ok: true }, b: { ok: false }, c: { ok: null }, d: { ok: 1 } });
    expect(table(result)).toEqual([['a']]);
    expect(result.rowErrors).toEqual([
      { wec: { clusterId: 'd' }, columnName: '', error: expect.stringContaining('of type int') },
    ]);
  });

  test.each([
    [undefined, 20],
    [3, 3],
    [0, undefined],
    [2n ** 62n, 30],
  ])('the limit %s leaves %s rows', (limit, rows) => {
    const clusters = Object.fromEntries(range(30).map((n) => [`c${n}`, {}]));
    expect(collect({ ...select('1'), limit }, clusters).rows?.length).toBe(rows);
  });

  test.each<[string, Json[], string[]]>([
    ['numbers and numeric strings', [1, '2', '4.5'], ['3', '7.5', '2.5', '1', '4.5']],
    ['no rows', [], ['0', '0', 'NaN', '+Inf', '-Inf']],
    ['rows of which some fail', [3, 'many', null, '', '0x10'], ['1', '3', '3', '3', '3']],
    ['large integers', [2n ** 53n + 1n, 2], ['2', '9007199254740995', '4503599627370498', '2', '9007199254740993']],
  ])('aggregates over %s', (_what, values, row) => {
    const clusters = Object.fromEntries(values.map((n, index) => [`c${index}`, { n }]));
    expect(table(collect({ combinedFields: [count, ...statistics] }, clusters))).toEqual([row]);
  });

  test('groups are sorted by value, count all their clusters whatever the limit, and need atomic values', () => {
    const spec = { groupBy: [{ name: 'g', def: 'returned.status.g' }], combinedFields: [count], limit: 3 };
    const values = ['9', 10, 'z', 9, 10, [1]];
    const result = collect(spec, Object.fromEntries(values.map((g, index) => [`c${index}`, { g }])));
    expect(table(result)).toEqual([
      ['9', '1'],
      ['10', '2'],
      ['9', '1'],
    ]);
    expect(result.rowErrors).toMatchObject([{ wec: { clusterId: 'c5' }, columnName: 'g' }]);
    expect(collect(spec, {})).toStrictEqual({ name: 'c', columnNames: ['g', 'n'] });
  });

  test('errors are limited, but every failing column has one', () => {
    const clusters = { ...Object.fromEntries(range(50).map((n) => [`c${n}`, { b: 1 }])), z: { a: 1 } };
    const { rowErrors } = collect(select('returned.status.a', 'returned.status.b'), clusters);
    expect(rowErrors).toHaveLength(21);
    expect(rowErrors?.at(-1)).toMatchObject({ wec: { clusterId: 'z' }, columnName: 'c1' });
  });
});

describe('expressions', () => {
  const status = JSON.parse('{"none":null,"n":7,"x":0.5,"huge":1e300,"m":{"b":1,"a":2,"__proto__":3,"constructor":4}}');
  test.each<[string, Json]>([
    ['returned.status.n / 2', '3'],
    ['[type(returned.status.n), type(returned.status.x), type(returned.status.huge)]', ['int', 'double', 'double']],
    ['obj.spec.replicas + 1', '4'],
    ['propagation.lastReturnedUpdateTimestamp + duration("1h")', '1970-01-01T01:00:00Z'],
    ['type(propagation.lastReturnedUpdateTimestamp) == google.protobuf.Timestamp', true],
    ['returned.status.m.map(k, k)', ['__proto__', 'a', 'b', 'constructor']],
    ['returned.status.m == {"a": 2, "b": 1, "__proto__": 3, "constructor": 4}', true],
    ['has(returned.status.toString)', false],
    ['has(returned.status.none) && "none" in returned.status // Null is a value.', true],
    ['timestamp(86400)', '1970-01-02T00:00:00Z'],
    [`size(r"\\" + "\\"${'('.repeat(40)}")`, '42'],
    ['[1, 2].map(a, [1, 2, 3].filter(b, b > a))', [[2, 3], [3]]],
    ['[1, 2, 3].map(a, a > 1, a * 2) + [0]', [4, 6, 0]],
    ['[1, 2].exists_one(a, a == 2) && [0, 1].exists(a, 1 / a == 1)', true],
    ['"a=b=c".split("=", 2)', ['a', 'b=c']],
    [
      '["aaa".replace("a", "b", 2), "aaa".replace("a", "b", -1), "ab".replace("", "-", 99999999999)]',
      ['bba', 'bbb', '-a-b-'],
    ],
    ['strings.quote("%d/%s".format([1, ["a", "b"].join("-").upperAscii()]))', '"1/A-B"'],
    ['"web-12".matches("(?i)^[A-Z]{1,63}-[0-9]{1,5}$")', true],
  ])('%s', (def, value) => {
    expect(plain(cell(def, status))).toEqual(value);
  });

  test.each([
    ['obj.kind', true],
    ['"obj"', false],
    ['[1].map(obj, obj)', false],
    ['[1].map(a, obj)', true],
  ])('whether %s reads the object: %s', (def, reads) =>
    expect(new Collector('c', select(def)).readsObject).toBe(reads),
  );
});

describe('mistakes', () => {
  test.each<[Json, string]>([
    [select('(1 +\n 2'), 'spec.select[0].def: line 2, column 3: syntax error'],
    [select('1 +\n  nope'), 'spec.select[0].def: line 2, column 3: unknown variable "nope"'],
    [select('[1].all(a, true) && a'), 'column 21: unknown variable "a"'],
    [select('constructor'), 'unknown variable'],
    [{ ...select('1'), filter: 'nope(1)' }, 'spec.filter: line 1, column 1: unknown function "nope"'],
    [select('size(1, 2)'), '"size" cannot be called in this form'],
    [select('has(obj)'), '"has" cannot be called in this form'],
    [select('inventory.labels'), 'inventory has no field "labels". Use inventory.name'],
    [select('google.protobuf.Any{}'), 'messages cannot be built'],
    [select(' '), 'it is empty'],
    [select('1'.repeat(2049)), 'over 2048 characters'],
    [select(`1${' '.repeat(200)}`), 'white-space'],
    [select(`${'['.repeat(1000)}${']'.repeat(1000)}`), 'column 33: over 32 brackets are open'],
    [select(`${'1+'.repeat(100)}1`), 'nested more than 64 deep'],
    [select(...range(33).map(String)), '33 columns'],
    [select(...range(5).map(() => `"${'a'.repeat(2000)}"`)), '10010 characters'],
    [{ ...select('1'), combinedFields: [count] }, 'spec.select: it cannot go with combinedFields'],
    [{ groupBy: select('1').select }, 'spec.groupBy: it needs combinedFields'],
    [{ combinedFields: [{ name: 'a', type: 'sum' }] }, 'spec.combinedFields[0].type: "sum" is unknown'],
    [{ combinedFields: [{ name: 'a', type: 'SUM' }] }, 'spec.combinedFields[0].subject: SUM needs one'],
    [{ combinedFields: [{ ...count, subject: '1' }] }, 'COUNT takes none'],
    [{ combinedFields: [count, count] }, 'spec.combinedFields[1].name: "n" is taken'],
    [{ combinedFields: [{ ...count, name: '' }] }, 'name: it is empty'],
    [{ combinedFields: [{ ...count, name: 'n'.repeat(64) }] }, 'over 63 characters'],
    [{ ...select('1'), limit: -1 }, 'spec.limit'],
    [undefined, 'there are no columns'],
  ])('mistake %# is named, and gives no rows', (spec, error) => {
    expect(new Collector('c', spec).errors).toEqual([expect.stringContaining(error)]);
    const result = collect(spec, { a: {} });
    expect(result.rows).toBeUndefined();
    expect(result.aggregationErrors).toEqual([{ columnName: '', error: expect.stringContaining('not valid') }]);
  });
});

describe('limits', () => {
  const status = {
    l: range(1000),
    s: 'ab'.repeat(20_000),
    m: Object.fromEntries(range(5000).map((n) => [`k${n}`, n])),
  };
  const doubled = (start: string, step: string) => `[${start}]${`.map(a, ${step})`.repeat(40)}`;
  const expand = (def: string) => def.replace(/\b[LSM]\b/g, (name) => `returned.status.${name.toLowerCase()}`);

  test.each([
    'L.all(a, L.all(b, L.all(c, true)))',
    'L.all(a, L.all(b, true)) || true',
    'L.all(a, L.exists(b, true))',
    'L.exists(a, L.exists(b, b.x))',
    'L.all(a, L == L)',
    'L.all(a, a in L)',
    'L.exists(a, M[a] == 1)',
    doubled('"a"', 'a + a'),
    doubled('[1]', 'a + a'),
    `${doubled('1', '[a, a]')} == ${doubled('1', '[a, a]')}`,
    `"%s".format(${doubled('1', '[a, a]')})`,
    'S.replace("", S)',
    'L.map(a, "").join(S)',
    'S.lastIndexOf(S.substring(20000) + "c")',
    'S.matches("(a|b)*a(a|b){500}c")',
    'L.all(a, "a".matches("a{1000}") || true)',
    'L.all(a, S.upperAscii() != "")',
    'L.all(a, timestamp(a).getHours("Europe/Paris") >= 0)',
  ])('the budget stops %s', (def) => {
    expect(failure(expand(def), status)).toContain('more than 30000 steps');
  });

  test('ordinary work on a thousand items fits', () => {
    expect(plain(cell(expand('L.filter(a, a % 2 == 0).map(a, string(a)).join(",").size()'), status))).toBe('1944');
  });

  test("a row's columns share a budget, and the next row has a new one", () => {
    const collector = new Collector('c', select(...range(32).map(() => expand('L.all(a, a >= 0)'))));
    const { errors } = collector.row(input('a', status));
    expect(errors.map(({ columnName }) => columnName)).toContain('c31');
    expect(errors.map(({ columnName }) => columnName)).not.toContain('c0');
    expect(collector.row(input('b', { l: [1] })).errors).toEqual([]);
  });

  test.each([
    ['S', 'larger than 16 KiB'],
    ['S.substring(0, 8000).replace("a", "<")', 'larger than 16 KiB'],
    [doubled('1', '[a]'), 'nested more than 32 deep'],
    ['"".matches(S)', 'longer than 256 characters'],
    ['"a".matches(r"\\pN")', 'Unicode classes'],
    ['"a".matches(r"(?i)[a-\\x{ffff}]")', '(?i) cannot go with'],
  ])('%s is refused', (def, error) => {
    expect(failure(expand(def), status)).toContain(error);
  });
});

describe('conversions of text', () => {
  test.each([
    ...['', ' 1', '1 ', '0x10', '0b1', '0o7', '1.0', '1e3', '9223372036854775808'].map((text) => ['int', text]),
    ...['', '\n', '0x10', '+1', '-0'].map((text) => ['uint', text]),
    ...['', ' ', 'abc', '0x10', '1Gi', ' 1', '.', '1e999'].map((text) => ['double', text]),
    ...['', '-', '1', '1d', 's'].map((text) => ['duration', text]),
    ...['', '2025-02-30T00:00:00Z', '2025-01-01T24:00:00Z', '2025-01-01'].map((text) => ['timestamp', text]),
    ...['', 'yes'].map((text) => ['bool', text]),
  ])('%s(%j) is an error', (name, text) => {
    expect(failure(`${name}(returned.status.text)`, { text })).toEqual(expect.any(String));
  });

  test.each([
    'int("-012") == -12 && int("+7") == 7 && uint("7") == 7u',
    'double("1.") == 1.0 && double("-.5E1") == -5.0 && double("-Inf") == -1.0 / 0.0 && double("NaN") != double("NaN")',
    'duration("0") == duration("0s") && duration("-1h.5m") == duration("-3630s")',
    'timestamp("2024-02-29T01:00:00.5+01:00") == timestamp("2024-02-29T00:00:00.500Z")',
  ])('%s', (def) => expect(cell(def)).toEqual({ type: 'Bool', bool: true }));

  test('a bad value enters no sum', () => {
    const spec = { combinedFields: [count, { name: 'sum', type: 'SUM', subject: 'double(returned.status.n)' }] };
    const result = collect(spec, { a: { n: '2' }, b: { n: 'abc' }, c: { n: '0x10' }, d: { n: '' } });
    expect([table(result), result.rowErrors?.length]).toEqual([[['1', '2']], 3]);
  });
});
