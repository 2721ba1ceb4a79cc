import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readBackups } from '../../../src/tools/backup/files.js';
import { tempDir } from '../../cli/command.js';

const item = (name: string, text = 'x') =>
  `- apiVersion: v1\n  data:\n    text: |\n      kind: List\n      - ${text}\n  kind: ConfigMap\n  metadata:\n    name: ${name}\n`;
const list = (...items: string[]) =>
  `apiVersion: v1\nitems:\n${items.join('')}kind: List\nmetadata:\n  resourceVersion: ""\n`;

function read(text: string | Buffer) {
  const path = join(tempDir(), 'backup');
  writeFileSync(path, text);
  return readBackups([path]);
}

test('YAML Lists are read whatever their size, also when several were appended to one file', async () => {
  const large = ['a', 'b', 'c', 'd'].map((name) => item(name, 'x'.repeat(900_000)));
  const objects = await read(
    `${list(...large)}${list(item('e'))}---\napiVersion: v1\nkind: Secret\nmetadata: {name: f}\n`,
  );
  expect(objects.map(({ metadata }) => metadata.name).join('')).toBe('abcdef');
  expect(objects[4]!.data).toEqual({ text: 'kind: List\n- x\n' });
});

test('a file in a Windows code page is refused, as its letters would be lost, and one in UTF-16 is read', async () => {
  const text = list(item('a', 'Grüße')).replaceAll('\n', '\r\n');
  await expect(read(Buffer.from(text, 'latin1'))).rejects.toThrow(/backup: the file is not UTF-8 or UTF-16/);
  const [object] = await read(Buffer.from(`\uFEFF${text}`, 'utf16le'));
  expect(object!.data).toEqual({ text: 'kind: List\n- Grüße\n' });
});

test.each([
  ['', /it has no objects/],
  ['{"apiVersion":"v1","kind":"List","items":[{"data":"hunter2', /backup:1: a quote/],
  [list(item('a'), '- apiVersion: v1\n  kind: hunter2\n'), /backup:11: the item has no metadata.name/],
  [list(item('a')).replace(/kind: List\nmeta[^]*/, ''), /backup:1: it has no kind/],
])('an empty, damaged or cut file is refused without being quoted (%#)', async (text, cause) => {
  const { message } = await read(text).catch((error) => error);
  expect(message).toMatch(cause);
  expect(message).not.toContain('hunter2');
});
