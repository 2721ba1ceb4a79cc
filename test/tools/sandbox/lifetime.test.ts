import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { Sandbox } from '../../../src/tools/sandbox/sandbox.js';
import { answersOk } from '../../../src/tools/sandbox/server.js';
import { packagePath } from '../../../src/util/package-root.js';
import { eventually } from '../../support/eventually.js';

const program = `
  import { Sandbox } from ${JSON.stringify(pathToFileURL(packagePath('src/tools/sandbox/sandbox.ts')))};
  const sandbox = await Sandbox.start();
  process.stdin.on('data', () => { throw new Error('crash'); });
  console.log(JSON.stringify({ dir: sandbox.dir, url: sandbox.etcd.url }));
`;

test.each(['SIGINT', 'SIGTERM', 'SIGKILL', 'an uncaught error'] as const)('%s leaves nothing behind', async (end) => {
  const args = ['--import=tsx', '--input-type=module', '--eval', program];
  const parent = spawn(process.execPath, args, { cwd: packagePath(), detached: true });
  onTestFinished(() => void parent.kill('SIGKILL'));
  const [line] = await once(createInterface({ input: parent.stdout }), 'line');
  const { dir, url } = JSON.parse(line);
  const remains = async () => ({ etcd: await answersOk(`${url}/health`), dir: existsSync(dir) });
  expect(await remains()).toEqual({ etcd: true, dir: true });

  // To the whole process group, as a terminal does.
  if (end === 'an uncaught error') parent.stdin.write('\n');
  else process.kill(-parent.pid!, end);

  await eventually(async () => expect(await remains()).toEqual({ etcd: false, dir: false }));
});

test('closing a sandbox also stops a server that is still starting', async () => {
  const sandbox = await Sandbox.start();
  const outcome = expect(sandbox.startApiServer('hub')).rejects.toThrow('before it was ready');
  await eventually(() => expect(existsSync(`${sandbox.dir}/hub-apiserver/kube-apiserver.log`)).toBe(true));
  await sandbox.close();
  await outcome;
  expect([sandbox.etcd.pid, existsSync(sandbox.dir)]).toEqual([undefined, false]);
});
