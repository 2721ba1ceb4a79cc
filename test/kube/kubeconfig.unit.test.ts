import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { loadConnection, type KubeconfigSource } from '../../src/kube/kubeconfig.js';

const dir = mkdtempSync(join(tmpdir(), 'bindery-kubeconfig-'));
afterAll(() => rmSync(dir, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

const CLEAN = `current-context: a
clusters:
- {name: a, cluster: {server: "https://a.invalid/prefix/"}}
- {name: b, cluster: {server: "https://b.invalid"}}
users:
- {name: 007, user: {token: hunter2}}
contexts:
- {name: a, context: {cluster: a, user: 007}}
- {name: b, context: {cluster: b}}
`;
const READ = ['https://a.invalid/prefix', 'Bearer hunter2'];

let files = 0;
function save(content: string | Buffer) {
  const path = join(dir, `config-${files++}`);
  writeFileSync(path, content);
  return path;
}

async function read(source: KubeconfigSource) {
  const { server, credentials } = await loadConnection(source);
  return [server, (await credentials({ refused: false, signal: new AbortController().signal })).headers.Authorization];
}

test.each([
  ['a BOM and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['UTF-16LE', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['UTF-16BE', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
  ['JSON', JSON.stringify(parse(CLEAN, { schema: 'failsafe' }), null, '\t')],
  ['empty documents', `---\n# nothing\n---\n${CLEAN}---\n`],
])('a file with %s reads like a clean one', async (_form, content) => {
  expect(await read({ path: save(content) })).toEqual(READ);
});

test('KUBECONFIG is merged, its first definitions win, and its missing files are passed over', async () => {
  const first = save('current-context: b\nclusters: [{name: b, cluster: {server: "https://first.invalid"}}]');
  vi.stubEnv('KUBECONFIG', [join(dir, 'absent'), first, save(CLEAN)].join(delimiter));
  expect(await read({})).toEqual(['https://first.invalid', undefined]);
  expect(await read({ context: 'a' })).toEqual(READ);
});

test('with no kubeconfig anywhere, there is no default server', async () => {
  vi.stubEnv('KUBECONFIG', '').stubEnv('HOME', dir).stubEnv('KUBERNETES_SERVICE_HOST', '');
  await expect(loadConnection({})).rejects.toThrow(`${join(dir, '.kube', 'config')}: the file does not exist`);
});

const withUser = (fields: string) => save(CLEAN.replace('token: hunter2', fields));
const plugin = (script: string) =>
  withUser(`exec: ${JSON.stringify({ command: process.execPath, args: ['-e', script] })}`);

test.each<[string, string, string?]>([
  ['the file does not exist', join(dir, 'absent')],
  ['is a directory', dir],
  ['is empty', save('\n---\n')],
  ['not valid YAML or JSON at line 1', save('token: hunter2: x')],
  ['not valid YAML', save('token: *hunter2')],
  ['not a kubeconfig', save('hunter2')],
  ['no context "c"', save(CLEAN), 'c'],
  ['no current-context', save(CLEAN.replace('current-context: a', ''))],
  ['cluster is not defined', save(CLEAN.replace('cluster: a,', 'cluster: hunter2,'))],
  ['user is not defined', save(CLEAN.replace('user: 007', 'user: hunter2'))],
  ['has no server', save(CLEAN.replace('server', 'hunter2'))],
  ['not an http(s) URL', save(CLEAN.replace('https', 'hunter2'))],
  ['tokenFile names does not exist', withUser('tokenFile: hunter2')],
  ['client-key-data is not base64-encoded PEM', withUser('client-key-data: hunter2')],
  ['exec command was not found', withUser('exec: {command: ./hunter2}')],
  ['plugin failed', plugin('console.log("hunter2")')],
])('"%s" is said in one line that names the file and quotes none of it', async (cause, path, context) => {
  const { message } = await read({ path, context }).catch((error) => error);
  expect(message).toContain(cause);
  expect(message).toContain(path);
  expect(message).not.toMatch(/hunter2|\n/);
});
