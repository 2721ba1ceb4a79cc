import { Command } from 'commander';
import { afterEach, expect, test, vi } from 'vitest';
import { booleanFlag, parseApiGroups, parseBindAddress, parseWholeNumber } from '../../cli/flags.js';
import { oneLine } from '../../cli/one-line.js';

afterEach(() => vi.unstubAllEnvs());

test.each([
  [undefined, [], undefined],
  [undefined, ['--hold-removals'], true],
  ['true', [], true],
  ['1', [], true],
  ['False', [], false],
  ['0', [], false],
  ['0', ['--hold-removals'], true],
  ['1', ['--hold-removals=false'], false],
])('a boolean with the variable %s and the arguments %j is %s', (variable, args, value) => {
  vi.stubEnv('BINDERY_HOLD_REMOVALS', variable);
  const command = new Command().addOption(booleanFlag('--hold-removals', ''));
  expect(command.parse(args, { from: 'user' }).opts().holdRemovals).toBe(value);
});

test.each([
  ['0', 'off'],
  [':8081', { port: 8081 }],
  ['localhost:0', { host: 'localhost', port: 0 }],
  ['[::1]:80', { host: '::1', port: 80 }],
])('the address %s is understood', (text, address) => {
  expect(parseBindAddress(text)).toEqual(address);
});

test.each(['', '8081', 'host', ':65536', '::1:80', '[host]:80', 'http://a:1'])('the address %j is refused', (text) => {
  expect(() => parseBindAddress(text)).toThrow('HOST:PORT');
});

test.each([
  ['core, apps', ['', 'apps']],
  ['apps,,core', ['apps', '']],
  ['', 'all'],
])('the API groups %j are %j', (text, groups) => {
  expect(parseApiGroups(text)).toEqual(groups);
});

test('an API version is not taken for a group', () => {
  expect(() => parseApiGroups('apps/v1')).toThrow('"apps/v1" is not an API group');
});

test.each(['', '-1', '1.5', '1e3', '500k'])('the number %j is refused', (text) => {
  expect(() => parseWholeNumber(text)).toThrow('whole number');
});

test("Go's largest integer, which scripts use for no limit, is accepted", () => {
  expect(parseWholeNumber('9223372036854775807')).toBe(Number.MAX_SAFE_INTEGER);
});

test('text cannot break the line or steer the terminal', () => {
  expect(oneLine('a\nb\r\u001b[2J\u009b\u202eé\n')).toBe('a\\nb\\u000d\\u001b[2J\\u009b\\u202eé');
});
